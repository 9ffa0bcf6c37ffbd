// Times each operator beside its peers, and prints a table row per case and thread count.
//
//   operator_benchmark [--seed N] [--only TEXT] [--threads N] [--avx2] [--busy]

#include "busy_core.hpp"
#include "cases.hpp"
#include "race.hpp"
#include "timing.hpp"
#include "trial.hpp"

#include <cannpp/cpu.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace cannpp;
using namespace cannpp::bench;

struct Options {
  std::uint32_t seed = 1;
  std::string only;
  std::size_t threads = 0;  // 0 means both one and all.
  bool avx2 = false;
  bool busy = false;
};

Options parse(std::span<char*> words) {
  Options options;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string_view flag = words[at];
    const bool is_switch = flag == "--avx2" || flag == "--busy";
    const std::string_view value = !is_switch && ++at < words.size() ? words[at] : "";
    const std::size_t number = cpu::detail::parse_count(value).value_or(0);
    if (is_switch) {
      (flag == "--avx2" ? options.avx2 : options.busy) = true;
    } else if (flag == "--seed" && number > 0) {
      options.seed = static_cast<std::uint32_t>(number);
    } else if (flag == "--threads" && number > 0) {
      options.threads = number;
    } else if (flag == "--only" && !value.empty()) {
      options.only = value;
    } else {
      refuse(
          "cannot read {:?}; usage: operator_benchmark [--seed N] [--only TEXT] [--threads N] [--avx2] "
          "[--busy]",
          flag);
    }
  }
  return options;
}

std::string label_of(const Case& shapes) {
  constexpr std::array works{"softmax", "gradient", "product", "planar product", "product gradient"};
  constexpr std::array types{"fp32", "fp16", "bf16"};
  constexpr std::array twists{"", " in place", " masked", " unaligned"};
  std::string label = fmt::format("{} {} {}", works[static_cast<std::size_t>(shapes.work)],
                                  types[static_cast<std::size_t>(shapes.type)], shapes.shape);
  for (const Shape& other : shapes.others) {
    label += shapes.work == Work::gradient
                 ? fmt::format(" D={}", other[0])
                 : fmt::format("{}{}", shapes.work == Work::softmax ? '+' : '*', other);
  }
  return label + twists[static_cast<std::size_t>(shapes.twist)];
}

std::string group_of(const Case& shapes, bool in_cache) {
  if (shapes.work == Work::softmax) return shapes.others.empty() ? "softmax" : "softmax with biases";
  if (shapes.work == Work::gradient) return "softmax gradient";
  return in_cache ? "complex in cache" : "complex beyond cache";
}

class Benchmark {
 public:
  explicit Benchmark(Options options) : options_{std::move(options)} {
    const std::size_t all = device_.res_limit().vector_cores;
    thread_counts_ = {options_.threads > 0 ? std::min(options_.threads, all) : all};
    if (options_.threads == 0 && !options_.busy) thread_counts_.insert(1);
    if (options_.busy) busy_core_.emplace();
    fmt::print("cannpp on {}, {} MiB of cache\n", device_.native()->instruction_set(), cache_bytes() >> 20);
#ifdef CANNPP_BENCHMARK_PEERS
    for (const std::size_t threads : thread_counts_) {
      use_threads(threads);
      fmt::print("threads {}: {:.0f} GFLOP/s with {}\n", threads,
                 loops().multiply_adds_per_microsecond() / 500, loops().instruction_set);
    }
#endif
  }

  void run(const std::string& set, const std::vector<Case>& cases) {
    fmt::print("\n| {} cases | group | threads | cannpp µs | {}\n", set,
               options_.busy
                   ? "beside a busy core, µs | slowdown |\n|---|---|--:|--:|--:|--:|"
                   : "fastest peer | peer µs | ratio | of limit |\n|---|---|--:|--:|---|--:|--:|--:|");
    ratios_.clear();
    for (const Case& shapes : cases) {
      if (label_of(shapes).find(options_.only) != std::string::npos) run(shapes);
    }
    fmt::print("\n| {} cases | runs | geometric mean | worst |\n|---|--:|--:|--:|\n", set);
    for (const auto& [group, ratios] : ratios_) {
      double log_sum = 0;
      for (const double ratio : ratios) log_sum += std::log(ratio);
      fmt::print("| {} | {} | {:.2f} | {:.2f} |\n", group, ratios.size(),
                 std::exp(log_sum / static_cast<double>(ratios.size())),
                 options_.busy ? std::ranges::max(ratios) : std::ranges::min(ratios));
    }
  }

 private:
  [[nodiscard]] std::size_t cache_bytes() const { return device_.native()->machine().cache_bytes; }
  [[nodiscard]] bool in_cache(const Trial& trial) const { return trial.footprint() <= cache_bytes(); }

  void use_threads(std::size_t threads) const {
    stream_.set_res_limit({.vector_cores = threads});
#ifdef CANNPP_BENCHMARK_PEERS
    set_peer_threads(threads);
#endif
  }

  void run(const Case& shapes) {
    const Trial trial{stream_, shapes};
    const std::string group = group_of(shapes, in_cache(trial));
    for (const std::size_t threads : thread_counts_) {
      use_threads(threads);
      fmt::print("| {} | {} | {} | ", label_of(shapes), group, threads);
      const double ratio = busy_core_ ? beside_busy_core(trial) : against_peers(shapes, trial);
      if (ratio > 0) ratios_[group].push_back(ratio);
      std::fflush(stdout);
    }
  }

  // Each of these two prints the rest of a row, and returns its ratio.

  [[nodiscard]] double beside_busy_core(const Trial& trial) const {
    const Contender ours = trial.ours();
    // The kernel avoids a core that was busy a moment ago, which would halve the speed to compare with.
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
    const double idle = best_times(10'000, ours.run)[0];
    const double busy = busy_core_->during([&] { return mean_time(ours.run, 100'000); });
    fmt::print("{:.2f} | {:.2f} | {:.2f} |\n", idle, busy, busy / idle);
    return busy / idle;
  }

  [[nodiscard]] double against_peers(const Case& shapes, const Trial& trial) const {
    const Contenders all = trial.contenders();
    const Contenders peers{all.begin() + 1, all.end()};
    const Contenders limits = memory_limits(trial);
    const double arithmetic_before = arithmetic_limit(shapes);
    const Race race{{{all.front()}, peers, limits}};
    const double floor = std::max(limits.empty() ? 0 : race.fastest(2).time,
                                  std::min(arithmetic_before, arithmetic_limit(shapes)));
    const double time = race.fastest(0).time;
    if (peers.empty()) {
      fmt::print("{:.2f} | | | | |\n", time);
      return 0;
    }
    const auto& [peer, peer_time] = race.fastest(1);
    fmt::print("{:.2f} | {} | {:.2f} | {:.2f} | {} |\n", time, peer, peer_time, peer_time / time,
               floor > 0 ? fmt::format("{:.0f}%", 100 * floor / time) : "");
    return peer_time / time;
  }

#ifdef CANNPP_BENCHMARK_PEERS
  /// None for work that fits a core's own caches, where starting the threads would be most of the time.
  static Contenders memory_limits(const Trial& trial) {
    return trial.footprint() > std::size_t{2} << 20 ? loops().move_only(trial.traffic()) : Contenders{};
  }

  /// The microseconds that the gradient's multiply-adds take at the present peak.
  [[nodiscard]] double arithmetic_limit(const Case& shapes) const {
    if (shapes.work != Work::gradient) return 0;
    const bool paired =
        shapes.type == Type::bf16 && device_.native()->instruction_set() == cpu::InstructionSet::avx512_bf16;
    return static_cast<double>(Layout{shapes.shape}.size()) * static_cast<double>(shapes.others[0][0]) /
           (paired ? 2 : 1) / loops().multiply_adds_per_microsecond();
  }
#else
  static Contenders memory_limits(const Trial& /*trial*/) { return {}; }
  static double arithmetic_limit(const Case& /*shapes*/) { return 0; }
#endif

  Options options_;
  Device<Cpu> device_{0};
  Stream<Cpu> stream_{device_};
  std::set<std::size_t> thread_counts_;
  std::optional<BusyCore> busy_core_;
  std::map<std::string, std::vector<double>> ratios_;
};

}  // namespace

int main(int argc, char** argv) try {
  const Options options = parse(std::span{argv, static_cast<std::size_t>(argc)}.subspan(1));
  if (options.avx2) {
    ::setenv("CANNPP_CPU_ISA", "avx2", 1);
#ifdef CANNPP_BENCHMARK_PEERS
    hold_peers_to_avx2();
#endif
  }
  Benchmark benchmark{options};
  benchmark.run("Fixed", fixed_cases());
  benchmark.run(fmt::format("Seed {}", options.seed), seeded_cases(options.seed));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
