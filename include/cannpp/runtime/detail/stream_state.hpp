#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/function_ref.hpp>
#include <cannpp/memory/timeline.hpp>
#include <cannpp/memory/workspace_slot.hpp>
#include <cannpp/runtime/detail/capture_slot.hpp>
#include <cannpp/runtime/detail/failure_reports.hpp>
#include <cannpp/runtime/detail/failures.hpp>
#include <cannpp/runtime/detail/limit_slot.hpp>
#include <cannpp/runtime/detail/markers.hpp>
#include <cannpp/runtime/detail/recorder.hpp>

#include <chrono>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// What the front end knows about one native stream. Thread-safe; callers have the device bound.
///
/// A state lives as long as its device and serves one native stream after another. Its tickets keep counting
/// up, so blocks and events may point at it without owning it.
template <Backend B>
class StreamState : public CaptureSlot<B>, public FailureReports<B> {
 public:
  using CaptureSlot<B>::capturing;
  using FailureReports<B>::await;
  using FailureReports<B>::failure;
  using Native = typename B::NativeStream;
  static constexpr Ticket all_work = std::numeric_limits<Ticket>::max();

  StreamState(B& backend, DeviceHealth& health, CoreCount hardware)
      : FailureReports<B>{backend, health},
        limit{hardware, limit_mirror()},
        backend_{backend},
        health_{health} {}

  Timeline timeline;
  WorkspaceSlot workspace;
  LimitSlot limit;

  /// Where work goes.
  [[nodiscard]] Native native() const noexcept { return capturing() ? this->capture_target() : native_; }

  /// The stream itself, wherever its work goes.
  [[nodiscard]] Native own_native() const noexcept { return native_; }

  /// Until `leave_capture`, only a marker tells of the earlier work. Waits for threads that are in `wait`.
  void enter_capture(std::uint64_t id, std::shared_ptr<Recorder<B>> recorder) {
    const auto no_waiters = this->close_gate();
    const std::lock_guard lock{mutex_};
    if (capturing()) refuse("the stream is already part of another capture");
    if (!timeline.settled()) place_marker();
    this->redirect(native_);
    this->set_capture(id, std::move(recorder));
  }

  /// For work that asks the native stream to which it goes for its limit.
  void mirror_limit_to_target() const {
    if constexpr (KeepsLimits<B>) {
      if (native() != native_) backend_.set_stream_limit(native(), backend_.stream_limit(native_));
    }
  }

  void leave_capture() noexcept {
    const std::lock_guard lock{mutex_};
    this->set_capture(0, nullptr);
    timeline.issue();  // A marker may not tell of a failure, so the stream is still worth a real wait.
  }

  void attach(Native native) {
    const std::lock_guard lock{mutex_};
    // The handle may now name a new stream at the old address, whose work must not overtake the old one's.
    if (!timeline.settled() && !markers_.empty()) backend_.wait_event(native, *markers_.last().event);
    native_ = native;
    attached_ = true;
    FailureReports<B>::attach(native);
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
    FailureReports<B>::detach();
    limit.forget();
  }

  /// Waits for all work so far, and returns its last ticket. The caller has a handle on the stream.
  Ticket wait() noexcept {
    const Ticket ticket = timeline.submitted();
    const auto synchronize = [&] { await([&] { backend_.synchronize_stream(native_); }, ticket); };
    if (finished_inline()) {
      synchronize();  // Only to hear of a failure.
    } else if (!this->unless_capturing(synchronize)) {
      wait_through_event({});
      return ticket;
    }
    finish(ticket);
    return ticket;
  }

  /// The same, or TimedOut.
  Ticket wait(const Deadline& deadline) {
    if (!deadline.limited()) return wait();
    const Ticket ticket = timeline.submitted();
    if constexpr (WaitsWithTimeout<B>) {
      const auto synchronize = [&] {
        bool ended = true;
        do {
          await([&] { ended = backend_.synchronize_stream_for(native_, deadline.left()); }, ticket);
        } while (!ended && deadline.left().count() > 0);
        if (!ended) deadline.expire();
      };
      if (this->unless_capturing(synchronize)) {
        finish(ticket);
        return ticket;
      }
    }
    wait_through_event(deadline);
    return ticket;
  }

  /// The same without a handle, so for a stream that its owner may destroy meanwhile.
  void wait_through_event(const Deadline& deadline) {
    // A loop that keeps timing out must not fill the native queue with markers, until recording one blocks.
    if (deadline.limited() && !deadline.poll([&] { return room_for_marker(); })) deadline.expire();
    typename Markers<B>::Marker last;
    bool was_idle = false;
    {
      const std::lock_guard lock{mutex_};
      const auto mark = [&] {
        was_idle = deadline.limited() && backend_.stream_idle(native_);
        place_marker();
      };
      if (touchable() && !keeping_failure(mark)) return;
      last = markers_.last();
    }
    bool ended = true;
    const auto synchronize = [&] {
      // Even an idle stream takes a moment to pass the marker, which is none of the user's work.
      const Deadline patience = was_idle ? Deadline{std::chrono::seconds{1} + deadline.left()} : deadline;
      if (patience.limited()) ended = patience.poll([&] { return backend_.event_ready(*last.event); });
      if (ended) backend_.synchronize_event(*last.event);
    };
    if (last.event) await(synchronize, last.ticket);
    if (!ended) deadline.expire();
    finish(last.ticket);
  }

  /// Whether all work so far has ended. Never blocks. The caller has a handle on the stream.
  bool idle() {
    const Ticket ticket = timeline.submitted();
    bool ended = false;
    if (!this->unless_capturing([&] { ended = backend_.stream_idle(native_); })) this->refuse_if_capturing();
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
      if (touchable() && !timeline.reached(ticket) && backend_.stream_idle(native_)) {
        timeline.mark_finished(ticket);
      }
      markers_.retire();
      // A stream that never runs dry can still be seen to pass a marker.
      if (touchable() && !timeline.reached(ticket) && markers_.empty()) place_marker();
    });
    if (health_.lost()) timeline.mark_finished(ticket);
  }

  void finish(Ticket ticket) noexcept {
    timeline.mark_finished(ticket);
    release_finished();
  }

  /// Runs destructors, the user's among them, so the caller holds no lock.
  void release_finished() noexcept {
    workspace.release_if_finished();
    timeline.release_finished();
  }

  [[nodiscard]] bool holds_anything() const noexcept { return timeline.holding() || workspace.occupied(); }

  /// Whether waiting for the stream would give a pool a block back.
  [[nodiscard]] bool holds_memory() const noexcept {
    return timeline.holding_memory() || workspace.occupied();
  }

  /// Lets a later poll see that the work so far has ended, whatever the stream waits for after it.
  void leave_marker() {
    if (timeline.settled()) return;
    const std::lock_guard lock{mutex_};
    place_marker();
  }

  /// For when nothing is queued any more, and no call is left to report a failure. A device has only so many
  /// events, so an idle state keeps none.
  void retire() noexcept {
    release_finished();
    std::unique_lock lock{mutex_};
    markers_.clear();
    lock.unlock();
    reporting("~Stream", [this] {
      if (const auto cause = failure.take(all_work)) throw_async(cause);
    });
  }

 private:
  LimitSlot::Mirror limit_mirror() {
    if constexpr (KeepsLimits<B>) {
      return {[this] { return backend_.stream_limit(native_); },
              [this](const ResLimit& value) { backend_.set_stream_limit(native_, value); }};
    }
    return {};
  }

  /// For calls that no user waits on: the next synchronise reports their failure. Returns whether it
  /// succeeded.
  bool keeping_failure(FunctionRef<void()> call) noexcept {
    const std::exception_ptr cause = health_.failure_of(call);
    if (cause) failure.keep(cause, 0);
    return !cause && !health_.lost();
  }

  /// Such a wait need not keep captures out, which would cost more than the work did.
  [[nodiscard]] bool finished_inline() const {
    if constexpr (FinishesInline<B>) return !capturing() && backend_.stream_idle(native_);
    return false;
  }

  /// Under capture, a query or a marker would be refused, or would spoil the graph.
  [[nodiscard]] bool touchable() const noexcept { return attached_ && !capturing(); }

  void place_marker() { markers_.place(native_); }

  bool room_for_marker() noexcept {
    const std::lock_guard lock{mutex_};
    return !markers_.full() || !keeping_failure([&] { markers_.retire(); }) || !markers_.full();
  }

  B& backend_;
  DeviceHealth& health_;

  std::mutex mutex_;  // Taken after the capture's gate. A launch takes it only when it brings a new owner.
  Native native_{};
  bool attached_ = false;
  Markers<B> markers_{backend_, timeline};
};

}  // namespace cannpp::inline CANNPP_ABI::detail
