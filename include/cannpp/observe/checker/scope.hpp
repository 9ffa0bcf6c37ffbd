#pragma once

#include <cannpp/observe/checker/launch.hpp>
#include <cannpp/observe/checker/memory_map.hpp>
#include <cannpp/observe/checker/order.hpp>
#include <cannpp/observe/checker/report.hpp>

#include <map>
#include <memory>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// Streams whose work can race: those that really run, or the branches of one capture.
class Scope {
 public:
  Order order;

  void record(Lane lane, const void* event) { events_[event] = order.mark(lane); }
  void forget(const void* event) noexcept { events_.erase(event); }

  /// Null if the event has no record, or one that is older than all that is known.
  [[nodiscard]] SignalPtr record_of(const void* event) const {
    const auto known = events_.find(event);
    return known != events_.end() ? known->second : nullptr;
  }

 private:
  std::map<const void*, SignalPtr> events_;
};

/// Captured work does not run. So it can race only with itself, and reads whatever is there at each replay.
class CaptureScope : public Scope {
 public:
  void isolate(Launch& launch) {
    for (Memory*& memory : launch.memories) memory = &stand_ins_[memory->shared_from_this()];
  }

  /// These three frame two parallel parts of one stream's work. They return its lane from then on.
  Lane fork(Lane trunk) {
    forks_.push_back({trunk, order.mark(trunk)});
    return open_part();
  }

  Lane switch_part(Lane first) {
    order.wait(forks_.back().trunk, order.mark(first));
    return open_part();
  }

  Lane join(Lane second) {
    const Lane trunk = forks_.back().trunk;
    forks_.pop_back();
    order.wait(trunk, order.mark(second));
    return trunk;
  }

 private:
  struct Fork {
    Lane trunk;
    SignalPtr start;
  };

  Lane open_part() {
    const Lane part = order.open_lane(Actor{order.actor(forks_.back().trunk)});
    order.wait(part, forks_.back().start);
    return part;
  }

  std::map<std::shared_ptr<Memory>, Memory> stand_ins_;
  std::vector<Fork> forks_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
