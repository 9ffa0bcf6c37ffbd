#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/res_limit.hpp>
#include <cannpp/runtime/detail/callbacks.hpp>
#include <cannpp/runtime/detail/host_function.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>
#include <cannpp/runtime/detail/submission.hpp>
#include <cannpp/runtime/detail/transfer.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/event.hpp>
#include <cannpp/runtime/memory_concepts.hpp>
#include <cannpp/runtime/operand.hpp>

#include <atomic>
#include <concepts>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {

/// An in-order, asynchronous queue of work. Threads may share one. Destroying it waits for its work, and
/// gives a failure that nobody has seen to the error handler.
template <Backend B>
class Stream {
 public:
  using Native = typename B::NativeStream;

  explicit Stream(const Device<B>& device, Where where = Where::current()) {
    const CallSite site{"Stream", where};
    const auto& home = detail::Internals::home(device, site);
    home->call(site, [&] {
      state_.reset(new Handle{home, home->streams.create(), true});
      home->observers.tell(&detail::Observer<B>::stream_created, *state_, site);
    });
  }

  /// Without a mode, a stream has that of its backend: Cpu stops, and Ascend proceeds.
  Stream(const Device<B>& device, FailureMode mode, Where where = Where::current())
    requires HasFailureModes<B>
      : Stream{device, where} {
    call({"Stream", where}, [&] { state_->device->backend.set_failure_mode(state_->stream.native(), mode); });
  }

  /// A stream that the application owns and keeps alive for as long as this handle. The handle is cheap
  /// enough to make per call, keeps the owner's limits and failure mode, and never waits when destroyed.
  [[nodiscard]] static Stream borrow(const Device<B>& device, Native native, Where where = Where::current()) {
    const CallSite site{"Stream::borrow", where};
    const auto& home = detail::Internals::home(device, site);
    return home->call(site, [&] {
      auto* const captured = home->streams.borrow_captured(native);
      if constexpr (ChecksBorrowedStreams<B>) {
        if (captured == nullptr) home->backend.check_borrowed(native);
      }
      auto& entry = captured != nullptr ? *captured : home->streams.borrow(native);
      return Stream{HandlePtr{new Handle{home, entry, false}}};
    });
  }

  [[nodiscard]] Native native(Where where = Where::current()) const {
    return lease({"Stream::native", where}).stream.native();
  }

  [[nodiscard]] Device<B> device(Where where = Where::current()) const {
    return detail::Internals::make<Device<B>>(lease({"Stream::device", where}).device);
  }

  /// Whether all work queued so far has ended. Never blocks, and leaves a failure to `synchronize`.
  [[nodiscard]] bool ready(Where where = Where::current()) const {
    return call({"Stream::ready", where}, [&] {
      const detail::HostWait host{state_->device->observers, *state_};
      const bool idle = state_->stream.idle();
      if (idle) host.ended();
      return idle;
    });
  }

  /// Waits for all work queued so far, and throws the first failure among it as an AsyncError.
  void synchronize(Timeout timeout = {}, Where where = Where::current()) const {
    call({"Stream::synchronize", where}, [&] { wait_and_report(timeout); });
  }

  /// Copies in stream order and returns when done, so it reports failures as `synchronize` does. A copy
  /// cannot be left half done, so the timeout is for the work before it; after TimedOut nothing is copied.
  template <CopyableMemory<B> Source, CopyableMemory<B> Target>
    requires WritableFrom<Target, Source>
  void copy(Source&& src, Target&& dst, Timeout timeout = {}, Where where = Where::current()) const {
    const CallSite site{"Stream::copy", where};
    call(site, [&] {
      state_->stream.refuse_if_capturing();
      if (timeout.limited()) wait_and_report(timeout);
      queue_copy(src, dst, site);
      wait_and_report({});
    });
  }

  /// Asynchronous. It takes no plain host range, because it could not keep one alive.
  template <TrackedMemory<B> Source, TrackedMemory<B> Target>
    requires WritableFrom<Target, Source>
  void copy_async(Source&& src, Target&& dst, Where where = Where::current()) const {
    const CallSite site{"Stream::copy_async", where};
    call(site, [&] { queue_copy(src, dst, site); });
  }

  /// Asynchronous.
  template <TrackedMemory<B> Target>
    requires(WritableMemory<Target> && sizeof(detail::ElementOf<Target>) <= max_fill_size)
  void fill(Target&& dst, const detail::ElementOf<Target>& value, Where where = Where::current()) const {
    const CallSite site{"Stream::fill", where};
    call(site, [&] {
      detail::queue_fill<B>(*state_, detail::endpoint<B>("dst", dst, Access::write, state_->device->id),
                            std::as_bytes(std::span{&value, 1}), site);
    });
  }

  /// Queues a function to run on another host thread; later work waits for it. It may not call the library.
  /// What it throws reaches the next synchronising call, and what it captured is released by a later call.
  template <class Function>
    requires std::invocable<std::decay_t<Function>&>
  void launch_host(Function&& function, Where where = Where::current()) const {
    const CallSite site{"Stream::launch_host", where};
    call(site, [&] {
      const detail::Work<B> work{WorkKind::host_function, site};
      const detail::Observed<B> observed{*state_, work};
      auto& stream = state_->stream;
      auto queued = std::make_shared<detail::HostFunction<B, std::decay_t<Function>>>(
          *state_, std::forward<Function>(function), where);
      if (const auto recorder = stream.recorder()) return recorder->launch_host(*state_, std::move(queued));
      state_->device->backend.launch_host(stream.native(), *queued);
      stream.timeline.hold(stream.timeline.issue(), std::move(queued));
      stream.timeline.release_finished();
    });
  }

  /// The way to any other library: calls `function(native())` now, with the device bound, and counts what it
  /// queues as using the listed memory.
  template <std::invocable<Native> Function>
  decltype(auto) submit_native(const std::vector<MemoryUse<B>>& reads,
                               const std::vector<MemoryUse<B>>& writes, Function&& function,
                               Where where = Where::current()) const {
    const CallSite site{"Stream::submit_native", where};
    return call(site, [&]() -> decltype(auto) {
      std::vector<Operand<B>> operands;
      operands.reserve(reads.size() + writes.size());
      for (const MemoryUse<B>& use : reads) operands.push_back(cannpp::reads("an entry of reads", use.view));
      for (const MemoryUse<B>& use : writes)
        operands.push_back(cannpp::writes("an entry of writes", use.view));
      detail::check_usable<B>(operands, state_->device->id);
      return detail::submit<B>(*state_, {WorkKind::native, site, operands}, [&](Scratch&) -> decltype(auto) {
        return std::forward<Function>(function)(state_->stream.native());
      });
    });
  }

  /// Points `event` at the end of the work queued so far. Waits that are already queued keep the old record.
  void record(const Event<B>& event, Where where = Where::current()) const {
    const CallSite site{"Stream::record", where};
    call(site, [&] { detail::Internals::of(event, "event", site)->record_on(*state_); });
  }

  /// Later work waits for the event's present record, if it has one. The host does not wait.
  void wait(const Event<B>& event, Where where = Where::current()) const {
    const CallSite site{"Stream::wait", where};
    call(site, [&] { detail::Internals::of(event, "event", site)->hold_back(*state_); });
  }

  /// The stream's limit, else the device's, else the hardware's count.
  [[nodiscard]] CoreCount res_limit(Where where = Where::current()) const {
    return call({"Stream::res_limit", where}, [&] { return state_->device->cores(state_->stream); });
  }

  /// Caps operators planned for this stream from now on, by any thread. A field left out stays.
  void set_res_limit(const ResLimit& limit, Where where = Where::current()) const {
    call({"Stream::set_res_limit", where}, [&] { state_->stream.limit.set(limit); });
  }

  void reset_res_limit(Where where = Where::current()) const {
    call({"Stream::reset_res_limit", where}, [&] { state_->stream.limit.reset(); });
  }

  /// Makes this stream's limit the calling thread's, for `Device::thread_res_limit` and for native calls that
  /// the thread makes by hand. The library's own operators obey their stream without it.
  void use_res_limit(Where where = Where::current()) const {
    call({"Stream::use_res_limit", where}, [&] {
      detail::ThreadStream<B>::use(*state_);
      state_->limit_was_used = true;
    });
  }

  /// Undoes `use_res_limit`. Does nothing if the calling thread uses another stream's limit, or none.
  void unuse_res_limit(Where where = Where::current()) const {
    call({"Stream::unuse_res_limit", where}, [&] { detail::ThreadStream<B>::unuse(*state_); });
  }

 private:
  friend detail::Internals;

  struct Handle : detail::StreamLease<B> {
    Handle(const detail::DevicePtr<B>& home, typename detail::StreamLease<B>::Entry& entry,
           bool owns) noexcept
        : detail::StreamLease<B>{home, entry}, owner{owns} {}

    ~Handle() {
      // The application may destroy its stream right after the handle through which the thread uses it.
      if (owner || (limit_was_used && !this->stream.owned())) detail::ThreadStream<B>::unuse(*this);
      if (!owner) return;
      this->device->clean_up("~Stream", [this] {
        const bool loss_was_reported = this->device->health.lost();
        this->stream.wait();
        this->device->observers.tell(&detail::Observer<B>::stream_destroyed, *this);
        // Another thread that uses this limit keeps the native stream, so the native limit must go too.
        detail::reporting("~Stream", [this] { this->stream.limit.reset(); });
        if (!loss_was_reported) this->stream.throw_failure(this->stream.all_work);
      });
    }

    bool owner;
    std::atomic<bool> limit_was_used{false};
  };

  struct Release {
    void operator()(Handle* handle) const noexcept { detail::destroy_outside_callbacks("~Stream", handle); }
  };

  using HandlePtr = std::unique_ptr<Handle, Release>;

  explicit Stream(HandlePtr handle) noexcept : state_{std::move(handle)} {}

  const detail::StreamLease<B>& lease(const CallSite& site) const {
    return *detail::Internals::of(*this, "stream", site);
  }

  decltype(auto) call(const CallSite& site, const auto& body) const {
    return lease(site).device->call(site, body);
  }

  void wait_and_report(Timeout timeout) const {
    state_->stream.refuse_if_capturing();
    const detail::HostWait host{state_->device->observers, *state_};
    const detail::Ticket ticket = state_->stream.wait(detail::Deadline{timeout});
    host.ended();
    state_->stream.throw_failure(ticket);
  }

  void queue_copy(auto& src, auto& dst, const CallSite& site) const {
    const int device_id = state_->device->id;
    const auto from = detail::endpoint<B>("src", src, Access::read, device_id);
    detail::queue_copy<B>(*state_, from, detail::endpoint<B>("dst", dst, Access::write, device_id), site);
  }

  HandlePtr state_;
};

}  // namespace cannpp::inline CANNPP_ABI
