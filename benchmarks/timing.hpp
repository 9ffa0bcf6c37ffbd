#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <thread>
#include <vector>

namespace cannpp::bench {

/// Wall-clock microseconds for `repeats` calls.
double time_calls(const auto& call, std::size_t repeats) {
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t count = 0; count < repeats; ++count) call();
  return std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}.count();
}

/// Waits for the last contender's threads to stop spinning, so that they steal nothing from the next.
inline void wait_until_quiet() {
  for (int look = 0; look < 500; ++look) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
    if (std::clock() - before < CLOCKS_PER_SEC / 2000) return;
  }
}

/// The median microseconds per call, over samples that take `budget` microseconds in all.
double median_time(const auto& call, double budget = 40'000) {
  constexpr double shortest_sample = 200;
  std::size_t repeats = 1;
  double warm_up = 0;
  do {
    const double time = time_calls(call, repeats);
    warm_up += time;
    if (time < shortest_sample) repeats *= 2;
  } while (warm_up < budget / 3);

  std::vector<double> samples;
  double spent = 0;
  while (spent < budget || (samples.size() < 3 && spent < 3 * budget)) {
    spent += samples.emplace_back(time_calls(call, repeats));
  }
  std::ranges::sort(samples);
  return samples[(samples.size() - 1) / 2] / static_cast<double>(repeats);
}

/// Each call's best median, over turns that they take one after another, so that a drift in the machine's
/// speed meets them all.
auto best_times(double turn, const auto&... calls) {
  std::array best{median_time(calls, turn)...};
  for (int round = 1; round < 5; ++round) {
    const std::array times{median_time(calls, turn)...};
    std::ranges::transform(best, times, best.begin(), std::ranges::min);
  }
  return best;
}

/// The mean, which unlike the median counts the calls that lose a time slice to another process.
double mean_time(const auto& call, double budget) {
  const auto repeats = static_cast<std::size_t>(budget / median_time(call, budget / 8)) + 1;
  return time_calls(call, repeats) / static_cast<double>(repeats);
}

}  // namespace cannpp::bench
