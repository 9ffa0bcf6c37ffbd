#pragma once

#include "problems.hpp"
#include "timing.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <string>
#include <vector>

#ifdef CANNPP_BENCHMARK_PEERS
#include "peers/peers.hpp"
#endif

namespace cannpp::bench {

/// Gives the contenders short turns, so that a drift in the machine's speed meets them all, and keeps each
/// one's best median. Each group keeps only those near its fastest in the running. The first group is cannpp.
class Race {
 public:
  struct Result {
    std::string name;
    double time = std::numeric_limits<double>::infinity();
  };

  explicit Race(const std::vector<Contenders>& groups) : best_(groups.size()) {
    std::map<const Contender*, double> times;
    for (const double margin : {0.0, 1.6, 1.15, 1.1}) {
      for (std::size_t group = 0; group < groups.size(); ++group) {
        for (const Contender& contender : groups[group]) {
          double& time = times.try_emplace(&contender, Result{}.time).first->second;
          if (margin > 0 && time > margin * best_[group].time) continue;
          wait_until_quiet();
#ifdef CANNPP_BENCHMARK_PEERS
          if (group > 0) spread_peer_threads();
#endif
          time = std::min(time, median_time(contender.run, 7'000));
          if (time < best_[group].time) best_[group] = {contender.name, time};
        }
      }
    }
  }

  [[nodiscard]] const Result& fastest(std::size_t group) const { return best_[group]; }

 private:
  std::vector<Result> best_;
};

}  // namespace cannpp::bench
