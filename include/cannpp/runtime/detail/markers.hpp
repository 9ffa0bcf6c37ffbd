#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/memory/timeline.hpp>

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// Events by which a timeline learns how far its stream has got, without touching that stream. The caller
/// locks, and has the device bound.
template <Backend B>
class Markers {
 public:
  /// An event recorded after the work up to `ticket`.
  struct Marker {
    std::shared_ptr<typename B::NativeEvent> event;
    Ticket ticket = 0;
  };

  Markers(B& backend, Timeline& timeline) noexcept : backend_{backend}, timeline_{timeline} {}

  [[nodiscard]] bool empty() const noexcept { return pending_.empty(); }
  [[nodiscard]] bool full() const noexcept { return pending_.size() == max_pending; }

  /// Has no event if there is none.
  [[nodiscard]] Marker last() const { return empty() ? Marker{} : pending_.back(); }

  void place(typename B::NativeStream stream) {
    const Ticket ticket = timeline_.submitted();
    retire();
    if (!full()) {
      if (spare_events_.empty()) spare_events_.push_back(make_event());
      backend_.record_event(stream, *spare_events_.back());
      pending_.push_back({std::move(spare_events_.back()), ticket});
      spare_events_.pop_back();
    } else {
      backend_.record_event(stream, *pending_.back().event);
      pending_.back().ticket = ticket;
    }
  }

  /// Advances the timeline past those that the stream has reached.
  void retire() {
    while (!empty() && backend_.event_ready(*pending_.front().event)) {
      timeline_.mark_finished(pending_.front().ticket);
      // An event that another thread still waits on must not be recorded again.
      if (pending_.front().event.use_count() == 1) spare_events_.push_back(pending_.front().event);
      pending_.erase(pending_.begin());
    }
  }

  void clear() noexcept {
    pending_.clear();
    spare_events_.clear();
  }

 private:
  using EventPtr = std::shared_ptr<typename B::NativeEvent>;
  static constexpr std::size_t max_pending = 16;

  EventPtr make_event() {
    const auto destroy = [this](typename B::NativeEvent* event) {
      reporting("releasing an event", [&] { backend_.destroy_event(*event); });
      delete event;
    };
    return {new B::NativeEvent{backend_.create_event()}, destroy};
  }

  B& backend_;
  Timeline& timeline_;
  std::vector<Marker> pending_;
  std::vector<EventPtr> spare_events_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
