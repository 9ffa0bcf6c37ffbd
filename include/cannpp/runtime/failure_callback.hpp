#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/callbacks.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/observer.hpp>
#include <cannpp/runtime/detail/work.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/stream.hpp>

#include <atomic>
#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <source_location>
#include <string>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

struct Failure {
  /// Each side knows only its own tasks.
  struct Task {
    std::source_location where;       ///< The call that queued a function which threw; else its line is 0.
    std::optional<std::uint32_t> id;  ///< The number of a task that faulted, as in the runtime's logs.
  };

  int device;
  int stream;  ///< As `stream_id` gives it.
  Task task;
  int code;
  std::string message;
};

/// Takes the faults that a runtime announces. Any of its threads may call it.
class FaultListener {
 public:
  virtual void announce(const Failure& failure) noexcept = 0;

 protected:
  ~FaultListener() = default;
};

/// A backend specialises this. An object passes one device's faults on to a listener, and its destructor
/// waits for a call that is under way. The device is bound for all three functions.
template <class B>
class FaultReports;

template <class B>
concept ReportsFaults =
    Backend<B> && requires(typename B::NativeStream stream, int device, FaultListener& listener) {
      { FaultReports<B>::stream_id(stream) } -> std::same_as<int>;
      FaultReports<B>{device, listener};
    };

/// The runtime's number for a stream. A later stream may get the same.
template <ReportsFaults B>
[[nodiscard]] int stream_id(const Stream<B>& stream, Where where = Where::current()) {
  const CallSite site{"stream_id", where};
  const auto& lease = *detail::Internals::of(stream, "stream", site);
  return lease.device->call(site, [&] { return FaultReports<B>::stream_id(lease.stream.native()); });
}

/// While it lives, `callback` hears at once of each failure in the work queued on the device since it was
/// made. A synchronising call still throws the failure. The callback runs on a thread of the runtime, one
/// call at a time, and may not call the library; the destructor waits for a call that is under way.
template <ReportsFaults B>
class FailureCallback {
 public:
  FailureCallback(const Device<B>& device, std::function<void(const Failure&)> callback,
                  Where where = Where::current()) {
    const CallSite site{"FailureCallback", where};
    const auto& home = detail::Internals::home(device, site);
    home->call(site, [&] {
      if (!callback) refuse("the callback is empty");
      subscription_ = std::make_unique<Subscription>(home, std::move(callback));
    });
  }

  FailureCallback(const FailureCallback&) = delete;
  FailureCallback& operator=(const FailureCallback&) = delete;

  ~FailureCallback() {
    subscription_->relay->mute();
    detail::destroy_outside_callbacks("~FailureCallback", subscription_.release());
  }

 private:
  class Relay final : public detail::Observer<B>, public FaultListener {
   public:
    Relay(int device, std::function<void(const Failure&)> callback)
        : device_{device}, callback_{std::move(callback)} {}

    /// The id is asked for now, since a failing thread may not call the runtime.
    void before(const detail::StreamLease<B>& lease, const detail::Work<B>& /*work*/) override {
      const int id = FaultReports<B>::stream_id(lease.stream.native());
      const std::lock_guard lock{ids_mutex_};
      ids_[&lease.stream] = id;
    }

    void failed(const detail::StreamState<B>& stream, const Error& cause,
                std::source_location where) noexcept override {
      std::unique_lock lock{ids_mutex_};
      const auto known = ids_.find(&stream);
      if (known == ids_.end()) return;
      const int id = known->second;
      lock.unlock();
      announce({device_, id, {where, {}}, cause.code(), cause.what()});
    }

    void announce(const Failure& failure) noexcept override {
      const std::lock_guard lock{callback_mutex_};
      const detail::InsideHostFunction inside;
      if (!muted_) detail::reporting("FailureCallback", [&] { callback_(failure); });
    }

    /// No call starts from now on. Never blocks.
    void mute() noexcept { muted_ = true; }

    /// After `mute`. Waits for a call that is under way.
    void close() noexcept {
      const std::lock_guard lock{callback_mutex_};
      callback_ = nullptr;
    }

   private:
    int device_;
    std::mutex ids_mutex_;
    std::map<const detail::StreamState<B>*, int> ids_;
    std::atomic<bool> muted_{false};
    std::mutex callback_mutex_;
    std::function<void(const Failure&)> callback_;
  };

  struct Subscription {
    Subscription(detail::DevicePtr<B> home, std::function<void(const Failure&)> callback)
        : device{std::move(home)}, relay{std::make_shared<Relay>(device->id, std::move(callback))} {
      faults.emplace(device->id, *relay);
      device->observers.add(relay);
    }

    ~Subscription() {
      device->clean_up("~FailureCallback", [this] {
        device->observers.remove(relay);
        faults.reset();
        relay->close();
      });
    }

    detail::DevicePtr<B> device;
    std::shared_ptr<Relay> relay;
    std::optional<FaultReports<B>> faults;
  };

  std::unique_ptr<Subscription> subscription_;
};

}  // namespace cannpp::inline CANNPP_ABI
