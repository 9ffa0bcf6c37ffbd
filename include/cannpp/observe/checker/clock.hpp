#pragma once

#include <cannpp/core/version.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// A stream's place in every clock. A later stream may take it over, and goes on counting.
using Lane = std::size_t;

/// A stretch of one stream's work. It ends wherever something else can wait for the stream.
struct Epoch {
  Lane lane;
  std::uint64_t tick;

  friend bool operator==(Epoch, Epoch) = default;
};

/// A vector clock: for each stream, the last epoch that is certain to lie in the past.
class Clock {
 public:
  [[nodiscard]] Epoch of(Lane lane) const noexcept { return {lane, lane < ticks_.size() ? ticks_[lane] : 0}; }
  [[nodiscard]] bool covers(Epoch epoch) const noexcept { return of(epoch.lane).tick >= epoch.tick; }

  void set(Epoch epoch) {
    if (epoch.lane >= ticks_.size()) ticks_.resize(epoch.lane + 1);
    ticks_[epoch.lane] = epoch.tick;
  }

  /// To what either clock covers.
  void widen(const Clock& other) {
    if (ticks_.size() < other.ticks_.size()) ticks_.resize(other.ticks_.size());
    for (Lane lane = 0; lane < other.ticks_.size(); ++lane) {
      ticks_[lane] = std::max(ticks_[lane], other.ticks_[lane]);
    }
  }

  /// To what both cover.
  void narrow(const Clock& other) noexcept {
    for (Lane lane = 0; lane < ticks_.size(); ++lane)
      ticks_[lane] = std::min(ticks_[lane], other.of(lane).tick);
  }

 private:
  std::vector<std::uint64_t> ticks_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
