#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/observe/checker/listeners.hpp>
#include <cannpp/observe/checker/report.hpp>
#include <cannpp/observe/checker/watcher.hpp>
#include <cannpp/runtime/detail/device_registry.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// Is given each mistake instead of its being thrown. If it returns, the call goes ahead. It runs inside that
/// call, so on any of the user's threads, and should not call the library.
using HazardHandler = std::function<void(const Hazard&)>;

namespace detail::checker {

/// Keeps the backend's watcher on every device while there is a Checker on any.
template <Backend B>
class Subscription {
 public:
  /// For every device, if `device` is null.
  Subscription(DevicePtr<B> device, HazardHandler handler)
      : device_{std::move(device)},
        listener_{device_ ? std::optional{device_->id} : std::nullopt,
                  std::make_shared<const HazardHandler>(std::move(handler))} {
    const std::lock_guard lock{shared_.value.mutex};
    auto& [mutex, watcher, subscriptions, devices] = shared_.value;
    if (!watcher) {
      watcher = std::make_shared<Watcher<B>>();
      DeviceRegistry<B>::watch_all(watcher);
    }
    watcher_ = watcher;
    watcher->add_listener(listener_);
    ++subscriptions;
    if (!device_) return;
    device_->observers.add(watcher);
    devices.insert(device_);
  }

  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;

  ~Subscription() {
    if (shared_.inherited()) return;
    watcher_->remove_listener(listener_);
    const std::lock_guard lock{shared_.value.mutex};
    auto& [mutex, watcher, subscriptions, devices] = shared_.value;
    std::erase_if(devices, [](const auto& known) { return known.expired(); });
    if (--subscriptions > 0) return;
    for (const auto& known : std::exchange(devices, {})) {
      if (const DevicePtr<B> device = known.lock()) device->observers.remove(watcher);
    }
    watcher.reset();
    DeviceRegistry<B>::watch_all(nullptr);
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::shared_ptr<Watcher<B>> watcher;
    std::size_t subscriptions = 0;
    // Those of the Checkers, since a device that another shared library opened is not in our registry.
    std::set<std::weak_ptr<DeviceState<B>>, std::owner_less<>> devices;
  };

  DevicePtr<B> device_;
  Listener listener_;
  ProcessLocal<Shared>& shared_ = ProcessLocal<Shared>::get();
  std::shared_ptr<Watcher<B>> watcher_;
};

}  // namespace detail::checker

/// While it lives, a call that would race on this device, or read memory that nothing wrote, throws a Hazard
/// and queues nothing. The verdict follows from the calls alone, and not from how fast the work runs.
///
/// It covers all threads. Of several Checkers on one device, the newest hears of a mistake.
template <Backend B>
class Checker {
 public:
  explicit Checker(const Device<B>& device, HazardHandler handler = {}, Where where = Where::current()) {
    const CallSite site{"Checker", where};
    const auto& home = detail::Internals::of(device, "device", site);
    home->call(site, [&] { state_ = std::make_unique<State>(home, std::move(handler)); });
  }

  /// Opens no device, and covers those that are opened later too.
  [[nodiscard]] static Checker on_every_device(HazardHandler handler = {}) {
    return Checker{std::make_unique<State>(nullptr, std::move(handler))};
  }

 private:
  using State = detail::checker::Subscription<B>;

  explicit Checker(std::unique_ptr<State> state) noexcept : state_{std::move(state)} {}

  std::unique_ptr<State> state_;
};

}  // namespace cannpp::inline CANNPP_ABI
