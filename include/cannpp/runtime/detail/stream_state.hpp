#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/memory/pool.hpp>
#include <cannpp/memory/timeline.hpp>
#include <cannpp/runtime/detail/failures.hpp>
#include <cannpp/runtime/detail/limit_slot.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// What the front end knows about one native stream. Thread-safe; callers have the device bound.
///
/// A state lives as long as its device and serves one native stream after another. Its tickets keep counting
/// up, so blocks and events may point at it without owning it.
template <Backend B>
class StreamState {
 public:
  using Native = typename B::NativeStream;
  static constexpr Ticket all_work = std::numeric_limits<Ticket>::max();

  StreamState(B& backend, DeviceHealth& health, CoreCount hardware)
      : limit{hardware, limit_mirror()}, backend_{backend}, health_{health} {}

  Timeline timeline;
  LimitSlot limit;
  PendingFailure failure;

  [[nodiscard]] Native native() const noexcept { return native_; }

  /// The capture into which work on this stream goes at present, instead of running; 0 if there is none. No
  /// two captures on a device have the same number.
  [[nodiscard]] std::uint64_t capture_id() const noexcept { return capture_id_.load(); }
  [[nodiscard]] bool capturing() const noexcept { return capture_id() != 0; }

  void attach(Native native) {
    const std::lock_guard lock{mutex_};
    // The handle may now name a new stream at the old address, whose work must not overtake the old one's.
    if (!timeline.settled() && !markers_.empty()) backend_.wait_event(native, *markers_.back().event);
    resume_owed_ = resume_owed_ && native == native_;
    native_ = native;
    attached_ = true;
    resume_if_owed();
  }

  /// From now on the native stream may be gone, and only events tell how far its work has got.
  void detach() noexcept {
    const std::lock_guard lock{mutex_};
    if (!timeline.settled() && !keeping_failure([&] { place_marker(); })) {
      // With no event to go by, waiting is the only safe way to learn that the memory is free.
      keeping_failure([&] { backend_.synchronize_stream(native_); });
      timeline.mark_finished(timeline.submitted());
    }
    attached_ = false;
    limit.forget();
  }

  /// Waits for all work so far, and returns its last ticket. The caller has a handle on the stream.
  Ticket wait() noexcept {
    const Ticket ticket = timeline.submitted();
    await([&] { backend_.synchronize_stream(native_); }, ticket);
    finish(ticket);
    return ticket;
  }

  /// The same, or TimedOut.
  Ticket wait(const Deadline& deadline) {
    if (!deadline.limited()) return wait();
    const Ticket ticket = timeline.submitted();
    if constexpr (WaitsWithTimeout<B>) {
      bool ended = true;
      do {
        await([&] { ended = backend_.synchronize_stream_for(native_, deadline.left()); }, ticket);
      } while (!ended && deadline.left().count() > 0);
      if (!ended) deadline.expire();
      finish(ticket);
    } else {
      wait_through_event(deadline);
    }
    return ticket;
  }

  /// The same without a handle, so for a stream that its owner may destroy meanwhile.
  void wait_through_event(const Deadline& deadline) {
    Marker last{};
    {
      const std::lock_guard lock{mutex_};
      if (attached_ && !keeping_failure([&] { place_marker(); })) return;
      if (!markers_.empty()) last = markers_.back();
    }
    bool ended = true;
    const auto synchronize = [&] {
      if (deadline.limited()) ended = deadline.poll([&] { return backend_.event_ready(*last.event); });
      if (ended) backend_.synchronize_event(*last.event);
    };
    if (last.event) await(synchronize, last.ticket);
    if (!ended) deadline.expire();
    finish(last.ticket);
  }

  /// Whether all work so far has ended. Never blocks. The caller has a handle on the stream.
  bool idle() {
    const Ticket ticket = timeline.submitted();
    const bool ended = backend_.stream_idle(native_);
    if (ended) finish(ticket);
    return ended;
  }

  /// Whether the backend itself stops at a host function's failure, and repeats it.
  [[nodiscard]] bool stops_on_host_failure() const {
    if constexpr (HasFailureModes<B>) return backend_.stops_on_host_failure(native_);
    return StopsOnFailure<B>;
  }

  /// Learns without blocking how far the work has got, and releases what it no longer needs.
  void poll() noexcept {
    update_progress();
    release_finished();
  }

  /// The first half of `poll`, which runs no user code.
  void update_progress() noexcept {
    const std::lock_guard lock{mutex_};
    const Ticket ticket = timeline.submitted();
    keeping_failure([&] {
      if (attached_ && !timeline.reached(ticket) && backend_.stream_idle(native_)) {
        timeline.mark_finished(ticket);
      }
      retire_markers();
      // A stream that never runs dry can still be seen to pass a marker.
      if (attached_ && !timeline.reached(ticket) && markers_.empty()) place_marker();
    });
    if (health_.lost()) timeline.mark_finished(ticket);
  }

  void finish(Ticket ticket) noexcept {
    timeline.mark_finished(ticket);
    release_finished();
  }

  [[nodiscard]] bool holds_anything() const noexcept {
    return timeline.holding() || workspace_.load() != nullptr;
  }

  /// Whether waiting for the stream would give a pool a block back.
  [[nodiscard]] bool holds_memory() const noexcept {
    return timeline.holding_memory() || workspace_.load() != nullptr;
  }

  /// The failure among the work up to `ticket`, if any; the stream then takes new work.
  std::exception_ptr take_failure(Ticket ticket, const std::exception_ptr& only = nullptr) {
    if (!failure.waiting()) return nullptr;
    const std::lock_guard lock{mutex_};
    std::exception_ptr cause = failure.take(ticket, only);
    if (cause) {
      resume_owed_ = true;
      resume_if_owed();
      ++reports_;
    }
    return cause;
  }

  void throw_failure(Ticket ticket) {
    health_.throw_if_lost();
    if (const std::exception_ptr cause = take_failure(ticket)) throw_async(cause);
  }

  /// Runs a backend call that waits for the work up to `ticket`, and keeps the failure that it throws.
  void await(const auto& call, Ticket ticket) noexcept {
    const unsigned reports_before = reports_.load();
    if (std::exception_ptr cause = failure_of(call)) {
      // Such a backend repeats a failure until it resumes, so this may be one that has been reported: by
      // another thread meanwhile, or earlier, while no handle named the stream.
      const std::lock_guard lock{mutex_};
      const bool repeated = StopsOnFailure<B> && (reports_ != reports_before || resume_owed_);
      if (!repeated) failure.keep(std::move(cause), ticket);
    }
  }

  /// Lets a later poll see that the work so far has ended, whatever the stream waits for after it.
  void leave_marker() {
    if (timeline.settled()) return;
    const std::lock_guard lock{mutex_};
    place_marker();
  }

  /// The last pooled workspace. Later work on this stream may use it at once, even while it is busy.
  BlockPtr take_workspace() noexcept { return BlockPtr{workspace_.exchange(nullptr)}; }
  void keep_workspace(BlockPtr block) noexcept { block.reset(workspace_.exchange(block.release())); }

  /// For when nothing is queued any more. A device has only so many events, so an idle state keeps none.
  void destroy_events() noexcept {
    const std::lock_guard lock{mutex_};
    markers_.clear();
    spare_events_.clear();
  }

 private:
  using EventPtr = std::shared_ptr<typename B::NativeEvent>;

  /// An event recorded after the work up to `ticket`.
  struct Marker {
    EventPtr event;
    Ticket ticket;
  };

  static constexpr std::size_t max_markers = 16;

  LimitSlot::Mirror limit_mirror() {
    if constexpr (KeepsLimits<B>) {
      return {[this] { return backend_.stream_limit(native_); },
              [this](const ResLimit& value) { backend_.set_stream_limit(native_, value); }};
    }
    return {};
  }

  /// What a backend call throws, or null. The loss of the device goes to its health instead.
  std::exception_ptr failure_of(const auto& call) noexcept {
    try {
      call();
    } catch (const DeviceLost& fault) {
      health_.lose(fault);
    } catch (...) {
      return std::current_exception();
    }
    return nullptr;
  }

  /// For calls that no user waits on: the next synchronise reports their failure. Returns whether it
  /// succeeded.
  bool keeping_failure(const auto& call) noexcept {
    const std::exception_ptr cause = failure_of(call);
    if (cause) failure.keep(cause, 0);
    return !cause && !health_.lost();
  }

  /// A stream that no handle names cannot be touched, so it resumes when it is borrowed again.
  void resume_if_owed() {
    if constexpr (StopsOnFailure<B>) {
      if (attached_ && std::exchange(resume_owed_, false)) backend_.resume(native_);
    }
  }

  void release_finished() noexcept {
    if (workspace_.load() != nullptr) {
      BlockPtr block = take_workspace();
      if (block && block->unfinished_use() != nullptr) keep_workspace(std::move(block));
    }
    timeline.release_finished();
  }

  void place_marker() {
    const Ticket ticket = timeline.submitted();
    retire_markers();
    if (markers_.size() < max_markers) {
      if (spare_events_.empty()) spare_events_.push_back(make_event());
      backend_.record_event(native_, *spare_events_.back());
      markers_.push_back({std::move(spare_events_.back()), ticket});
      spare_events_.pop_back();
    } else {
      backend_.record_event(native_, *markers_.back().event);
      markers_.back().ticket = ticket;
    }
  }

  void retire_markers() {
    while (!markers_.empty() && backend_.event_ready(*markers_.front().event)) {
      timeline.mark_finished(markers_.front().ticket);
      // An event that another thread still waits on must not be recorded again.
      if (markers_.front().event.use_count() == 1) spare_events_.push_back(markers_.front().event);
      markers_.erase(markers_.begin());
    }
  }

  EventPtr make_event() {
    const auto destroy = [this](typename B::NativeEvent* event) {
      reporting("releasing an event", [&] { backend_.destroy_event(*event); });
      delete event;
    };
    return {new B::NativeEvent{backend_.create_event()}, destroy};
  }

  B& backend_;
  DeviceHealth& health_;
  std::atomic<Pool::PooledBlock*> workspace_{nullptr};
  std::atomic<unsigned> reports_{0};
  std::atomic<std::uint64_t> capture_id_{0};

  std::mutex mutex_;  // A launch takes it only when it brings a new owner.
  Native native_{};
  bool attached_ = false;
  bool resume_owed_ = false;
  std::vector<Marker> markers_;
  std::vector<EventPtr> spare_events_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
