#pragma once

// A stream as the checker sees it: what it is certain to come after, and the steps that it has yet to take.

#include <cannpp/observe/checker/clock.hpp>
#include <cannpp/observe/checker/launch.hpp>
#include <cannpp/observe/checker/report.hpp>
#include <cannpp/observe/checker/signal.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

struct Run {
  Launch launch;
  bool checked;  ///< False if its stream was held at the call, so that only running it can tell.
  std::vector<std::shared_ptr<Memory>> kept{};  ///< While it is held, since its buffers may go meanwhile.
};

struct Raise {
  SignalPtr signal;
  std::optional<std::uint64_t> value;
};

struct Wait {
  SignalPtr signal;
  Condition condition;
};

using Step = std::variant<Run, Raise, Wait>;

struct StreamModel {
  Actor actor;
  Clock past;
  std::deque<Step> held;  ///< Starts with a Wait.
};

/// The stream at the far end of those that `lane` waits for. Streams that take turns wait in a circle,
/// which the first contents of a word have broken. Those are unknown, and most likely 0.
[[nodiscard]] inline Lane satisfied_first(const std::deque<StreamModel>& streams, Lane lane) {
  Lane farthest = lane;
  std::optional<Lane> takes_zero;
  for (std::size_t hops = 0; hops < streams.size(); ++hops) {
    const Wait& wait = std::get<Wait>(streams[lane].held.front());
    const Signal& signal = *wait.signal;
    if (signal.kind != Signal::Kind::mark) farthest = lane;
    if (signal.kind == Signal::Kind::word && satisfies(0, wait.condition.until, wait.condition.value)) {
      takes_zero = lane;
    }
    const auto raiser = std::ranges::find_if(signal.promised_by, [&](Lane other) { return other != lane; });
    if (raiser == signal.promised_by.end()) return farthest;
    lane = *raiser;
  }
  return takes_zero.value_or(farthest);
}

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
