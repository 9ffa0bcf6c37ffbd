#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/memory/pool.hpp>
#include <cannpp/memory/timeline.hpp>
#include <cannpp/runtime/detail/failures.hpp>
#include <cannpp/runtime/detail/limit_slot.hpp>
#include <cannpp/runtime/detail/markers.hpp>
#include <cannpp/runtime/detail/recorder.hpp>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <utility>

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

  /// Where work goes. Parts of a graph may be recorded on native streams of their own.
  [[nodiscard]] Native native() const noexcept { return capturing() ? capture_target_.load() : native_; }

  /// The stream itself, wherever its work goes.
  [[nodiscard]] Native own_native() const noexcept { return native_; }

  /// The capture into which work on this stream goes at present, instead of running; 0 if there is none. No
  /// two captures on a device have the same number.
  [[nodiscard]] std::uint64_t capture_id() const noexcept { return capture_id_.load(); }
  [[nodiscard]] bool capturing() const noexcept { return capture_id() != 0; }

  /// Null unless `capturing`.
  [[nodiscard]] std::shared_ptr<Recorder<B>> recorder() {
    if (!capturing()) [[likely]] {
      return nullptr;
    }
    const std::lock_guard lock{mutex_};
    return recorder_;
  }

  /// For the user's calls that wait for the stream or ask after it.
  void refuse_if_capturing() const {
    if (capturing()) refuse("the stream is being captured, so its work does not run until it is replayed");
  }

  /// Until `leave_capture`, only a marker tells of the earlier work. Waits for threads that are in `wait`.
  void enter_capture(std::uint64_t id, std::shared_ptr<Recorder<B>> recorder) {
    const std::lock_guard no_waiters{capture_gate_};
    const std::lock_guard lock{mutex_};
    if (capturing()) refuse("the stream is already part of another capture");
    if (!timeline.settled()) place_marker();
    recorder_ = std::move(recorder);
    capture_target_ = native_;
    capture_id_ = id;
  }

  void redirect(Native target) noexcept { capture_target_ = target; }

  /// For work that asks the native stream to which it goes for its limit.
  void mirror_limit_to_target() const {
    if constexpr (KeepsLimits<B>) {
      if (native() != native_) backend_.set_stream_limit(native(), backend_.stream_limit(native_));
    }
  }

  void leave_capture() noexcept {
    const std::lock_guard lock{mutex_};
    capture_id_ = 0;
    recorder_ = nullptr;
    timeline.issue();  // A marker may not tell of a failure, so the stream is still worth a real wait.
  }

  void attach(Native native) {
    const std::lock_guard lock{mutex_};
    // The handle may now name a new stream at the old address, whose work must not overtake the old one's.
    if (!timeline.settled() && !markers_.empty()) backend_.wait_event(native, *markers_.last().event);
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
    const auto synchronize = [&] { await([&] { backend_.synchronize_stream(native_); }, ticket); };
    unless_capturing(synchronize) ? finish(ticket) : wait_through_event({});
    return ticket;
  }

  /// The same, or TimedOut.
  Ticket wait(const Deadline& deadline) {
    if (!deadline.limited()) return wait();
    const Ticket ticket = timeline.submitted();
    if constexpr (WaitsWithTimeout<B>) {
      bool ended = true;
      const auto synchronize = [&] {
        do {
          await([&] { ended = backend_.synchronize_stream_for(native_, deadline.left()); }, ticket);
        } while (!ended && deadline.left().count() > 0);
        if (!ended) deadline.expire();
      };
      unless_capturing(synchronize) ? finish(ticket) : wait_through_event(deadline);
    } else {
      wait_through_event(deadline);
    }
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
    if (!unless_capturing([&] { ended = backend_.stream_idle(native_); })) refuse_if_capturing();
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
  }

 private:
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

  /// Under capture, a query or a marker would be refused, or would spoil the graph.
  [[nodiscard]] bool touchable() const noexcept { return attached_ && !capturing(); }

  void place_marker() { markers_.place(native_); }

  bool room_for_marker() noexcept {
    const std::lock_guard lock{mutex_};
    return !markers_.full() || !keeping_failure([&] { markers_.retire(); }) || !markers_.full();
  }

  /// Makes a backend call that no capture may overlap. Returns false, instead, under capture.
  bool unless_capturing(const auto& call) {
    const std::shared_lock lock{capture_gate_};
    if (capturing()) return false;
    call();
    return true;
  }

  B& backend_;
  DeviceHealth& health_;
  std::atomic<Pool::PooledBlock*> workspace_{nullptr};
  std::atomic<unsigned> reports_{0};
  std::atomic<std::uint64_t> capture_id_{0};
  std::atomic<Native> capture_target_{};
  std::shared_mutex capture_gate_;  // Taken before the other.

  std::mutex mutex_;  // A launch takes it only when it brings a new owner.
  Native native_{};
  bool attached_ = false;
  bool resume_owed_ = false;
  Markers<B> markers_{backend_, timeline};
  std::shared_ptr<Recorder<B>> recorder_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
