#pragma once

// The soak test: seeded random programs from 8 threads over two devices, compared with a sequential model.
// A seed fixes each thread's random numbers; how the threads interleave is up to the machine.

#include "program.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

namespace cannpp::soak {

inline constexpr std::size_t thread_count = 8;
inline constexpr std::size_t steps_per_round = 500;  // Of each thread.
inline constexpr std::size_t operations_per_round = thread_count * steps_per_round;

/// Room for the free lists that are still filling in a short run. In a long one it is a byte per operation.
inline constexpr std::ptrdiff_t most_growth = 512 << 10;

/// What the process has allocated and not freed.
std::size_t heap_bytes();

/// Runs `work` on all threads, each with random numbers of its own. SIGALRM ends a round that hangs.
inline void on_all_threads(Random& random, const std::invocable<Random&> auto& work) {
  ::alarm(120);
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (std::size_t thread = 0; thread < thread_count; ++thread) {
    threads.emplace_back([&work, own = Random{{random.below(1 << 30)}}]() mutable { work(own); });
  }
}

/// With every handle gone: hears the last failures, and checks that the pools have everything back.
template <Backend B>
void settle(const Device<B>& device) {
  for (bool quiet = false; !quiet;) {
    try {
      device.synchronize();
      quiet = true;
    } catch (const AsyncError& error) {
      account_for(error, FailureLedger::any);
    }
  }
  device.trim_memory();
  for (const MemorySpace space : {MemorySpace::device, MemorySpace::pinned_host}) {
    const std::size_t kept = device.memory_stats(space).bytes_reserved();
    require(kept == 0, "device {} keeps {} bytes that nothing refers to", device.id(), kept);
  }
}

template <Backend B>
void round_on_open_devices(std::span<const Device<B>> devices, Random& random, bool sabotage) {
  {
    Commons<B> commons{.sabotage = sabotage};
    for (const Device<B>& device : devices) commons.devices.emplace_back(device, random);
    on_all_threads(random,
                   [&](Random& own) { Program<B>{commons, own}.run(steps_per_round, 0, device_count - 1); });
  }
  Native<B>::stop_sabotage();
  for (const Device<B>& device : devices) settle(device);
  const std::size_t lost = ledger.close();
  // A stream keeps only its first failure, which under sabotage may be a native call's.
  require(sabotage || lost == 0, "{} failures were never reported", lost);
}

/// Very short programs that hold nothing in between, so that a device closes while others open it.
template <Backend B>
void round_of_reopening(Random& random) {
  constexpr std::size_t steps = 4;
  on_all_threads(random, [](Random& own) {
    for (std::size_t done = 0; done < steps_per_round; done += steps) {
      const std::size_t id = own.below(device_count);
      {
        Commons<B> commons;
        Program<B>{commons, own}.run(steps, id, id);
      }
      std::this_thread::sleep_for(std::chrono::microseconds{own.below(1000)});
    }
  });
  // What a borrowed stream still held when its device's last handle went is released by a later call.
  for (int id = 0; id < int{device_count}; ++id) settle(Device<B>{id});
  const std::size_t lost = ledger.close();
  require(lost == 0, "{} failures were never reported", lost);
}

/// Returns by how much the heap grew over the second half. The first half fills the library's free lists.
template <Backend B>
std::ptrdiff_t rounds_on_open_devices(std::size_t rounds, Random& random) {
  std::vector<Device<B>> devices;
  for (int id = 0; id < int{device_count}; ++id) devices.emplace_back(id).set_memory_limit(memory_limit);
  std::size_t at_half = 0;
  for (std::size_t round = 0; round < rounds; ++round) {
    round_on_open_devices<B>(devices, random, round % 2 == 1);
    if (round == (rounds - 1) / 2) at_half = heap_bytes();
  }
  return static_cast<std::ptrdiff_t>(heap_bytes() - at_half);
}

inline std::optional<std::size_t> number_in(std::string_view text) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional{number} : std::nullopt;
}

template <Backend B>
int run(std::span<char*> arguments) {
  constexpr std::size_t least_operations = 10 * operations_per_round;
  const auto seed = arguments.size() == 3 ? number_in(arguments[1]) : std::nullopt;
  const auto operations = seed ? number_in(arguments[2]) : std::nullopt;
  if (operations < least_operations) {
    fmt::print(stderr, "usage: {} SEED OPERATIONS, with at least {} operations\n", arguments[0],
               least_operations);
    return 2;
  }
  set_error_handler([](const Error& error) { account_for(error, FailureLedger::any); });

  Random random{{*seed, *seed >> 32}};
  const std::size_t rounds = (*operations - 1) / operations_per_round + 1;
  const std::ptrdiff_t growth = rounds_on_open_devices<B>(rounds - rounds / 10, random);
  for (std::size_t round = 0; round < rounds / 10; ++round) round_of_reopening<B>(random);

  fmt::print(
      "{} operations on {}, seed {}: {} elements compared, {} failures reported, {} native calls failed, "
      "{} times out of memory, {} timeouts; the heap grew by {} bytes over the second half\n",
      tally.operations.get(), B::name, *seed, tally.elements_compared.get(), tally.failures_reported.get(),
      tally.native_failures.get(), tally.out_of_memory.get(), tally.timeouts.get(), growth);
  require(growth < most_growth, "the heap keeps growing");
  require(Native<B>::native_handles() == 0, "{} native handles were left", Native<B>::native_handles());
  require(tally.elements_compared.get() > *operations && tally.failures_reported.get() > 0 &&
              tally.out_of_memory.get() > 0,
          "the programs missed what they are meant to try");
  return 0;
}

}  // namespace cannpp::soak
