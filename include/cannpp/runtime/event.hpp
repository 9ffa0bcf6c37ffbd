#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/memory/timeline.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>
#include <cannpp/runtime/device.hpp>

#include <memory>
#include <mutex>
#include <utility>

namespace cannpp::inline CANNPP_ABI {
namespace detail {

/// A native event and its latest record. Thread-safe; callers have the device bound.
template <Backend B>
class EventState {
 public:
  explicit EventState(DevicePtr<B> home) : device{std::move(home)}, native{device->backend.create_event()} {}

  ~EventState() {
    device->clean_up("~Event", [&] {
      device->observers.tell(&Observer<B>::event_destroyed, *this);
      device->backend.destroy_event(native);
    });
  }

  const DevicePtr<B> device;
  const typename B::NativeEvent native;

  [[nodiscard]] bool recorded() const { return latest().stream != nullptr; }

  void record_on(const StreamLease<B>& lease) {
    device->require_same("the event", *lease.device);
    Record record{lease.device, &lease.stream};
    const std::lock_guard lock{mutex_};
    if (latest_.captured) latest_.captured->check_replaceable(lease);
    if (const auto recorder = lease.stream.recorder()) {
      record.captured = recorder->record(lease, native);
    } else {
      record.ticket = lease.stream.timeline.submitted();
      lease.device->backend.record_event(lease.stream.native(), native);
      lease.stream.timeline.issue();
    }
    std::swap(latest_, record);
    lease.device->observers.tell(&Observer<B>::event_recorded, lease, *this);
  }

  void hold_back(const StreamLease<B>& lease) const {
    device->require_same("the event", *lease.device);
    const std::lock_guard lock{mutex_};
    if (latest_.stream == nullptr) return;
    if (latest_.captured) {
      latest_.captured->hold_back(lease, native);
    } else {
      if (lease.stream.capturing()) refuse("a captured stream cannot wait for an event recorded outside");
      // With nothing left to wait for, the backend would only pass a reported failure on.
      if (!latest_.stream->resume_owed() || !device->backend.event_ready(native)) {
        lease.stream.leave_marker();
        lease.device->backend.wait_event(lease.stream.native(), native);
        lease.stream.timeline.issue();
      }
    }
    lease.device->observers.tell(&Observer<B>::event_awaited, lease, *this);
  }

  [[nodiscard]] bool ready() const {
    std::unique_lock lock{mutex_};
    if (latest_.stream == nullptr) return true;
    latest_.check_real();
    if (!device->backend.event_ready(native)) return false;
    latest_.stream->timeline.mark_finished(latest_.ticket);
    const HostWait host{device->observers, *this};
    lock.unlock();
    host.ended();
    return true;
  }

  void synchronize(const Deadline& deadline) const {
    Record record = latest();
    if (record.stream == nullptr) return;
    record.check_real();
    const HostWait host{device->observers, *this};
    const auto wait = [&] {
      record.stream->await([&] { device->backend.synchronize_event(native); }, record.ticket);
    };
    // Under the lock, no new record can come between the look and the wait, which so returns at once.
    const auto wait_if_ready = [&] {
      const Record replaced = record;  // May hold the last handle of a device, so it dies after the lock.
      const std::lock_guard lock{mutex_};
      latest_.check_real();
      if (!device->backend.event_ready(native)) return false;
      record = latest_;
      wait();
      return true;
    };
    if (!deadline.limited()) {
      wait();
    } else if (!deadline.poll(wait_if_ready)) {
      deadline.expire();
    }
    host.ended();
    // If another thread has recorded since, the wait may have been for other work.
    if (latest() == record) record.stream->finish(record.ticket);
    record.stream->throw_failure(record.ticket);
  }

 private:
  struct Record {
    DevicePtr<B> device;  // Keeps `stream` valid, even if another shared library opened it.
    StreamState<B>* stream = nullptr;
    Ticket ticket = 0;
    std::shared_ptr<const CapturedRecord<B>> captured{};

    void check_real() const {
      if (captured) refuse("the event was last recorded in a capture, where it only orders streams");
    }

    friend bool operator==(const Record&, const Record&) = default;
  };

  [[nodiscard]] Record latest() const {
    const std::lock_guard lock{mutex_};
    return latest_;
  }

  mutable std::mutex mutex_;
  Record latest_;
};

}  // namespace detail

/// A point in a stream's work, set by `Stream::record`. Any thread may use it, and it may be recorded again
/// or destroyed while streams still wait for it.
template <Backend B>
class Event {
 public:
  explicit Event(const Device<B>& device, Where where = Where::current()) {
    const CallSite site{"Event", where};
    const auto& home = detail::Internals::home(device, site);
    home->call(site, [&] { state_ = std::make_unique<detail::EventState<B>>(home); });
  }

  [[nodiscard]] typename B::NativeEvent native(Where where = Where::current()) const {
    return state({"Event::native", where}).native;
  }

  /// Whether the work before the latest record has ended. True if there is no record. Never blocks.
  [[nodiscard]] bool ready(Where where = Where::current()) const {
    return call({"Event::ready", where}, [&] { return state_->ready(); });
  }

  /// Waits for the work before the latest record, and throws the first failure among it.
  void synchronize(Timeout timeout = {}, Where where = Where::current()) const {
    call({"Event::synchronize", where}, [&] { state_->synchronize(detail::Deadline{timeout}); });
  }

 private:
  friend detail::Internals;

  detail::EventState<B>& state(const CallSite& site) const {
    return *detail::Internals::of(*this, "event", site);
  }

  decltype(auto) call(const CallSite& site, const auto& body) const {
    return state(site).device->call(site, body);
  }

  std::unique_ptr<detail::EventState<B>> state_;
};

/// The time from one record to another. Waits for both.
template <Backend B>
[[nodiscard]] Milliseconds elapsed(const Event<B>& start, const Event<B>& end, Timeout timeout = {},
                                   Where where = Where::current()) {
  const CallSite site{"elapsed", where};
  const auto& first = *detail::Internals::of(start, "start event", site);
  const auto& second = *detail::Internals::of(end, "end event", site);
  return first.device->call(site, [&] {
    first.device->require_same("start", *second.device, "end");
    if (!first.recorded()) refuse("start was never recorded");
    if (!second.recorded()) refuse("end was never recorded");
    const detail::Deadline deadline{timeout};
    first.synchronize(deadline);
    second.synchronize(deadline);
    return first.device->backend.elapsed(first.native, second.native);
  });
}

}  // namespace cannpp::inline CANNPP_ABI
