#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/core/shard.hpp>
#include <cannpp/runtime/detail/device_state.hpp>

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

namespace cannpp::inline CANNPP_ABI::detail {

template <Backend B>
using DevicePtr = std::shared_ptr<DeviceState<B>>;

/// Pointers to one device with a reference count per shard, so that threads which make streams and buffers
/// from one Device do not fight over a single count.
template <Backend B>
class DeviceShares {
 public:
  explicit DeviceShares(const DevicePtr<B>& device) {
    for (DevicePtr<B>& share : shares_) share = {std::make_shared<Holder>(Holder{device}), device.get()};
  }

  [[nodiscard]] const DevicePtr<B>& own() const noexcept { return shares_[own_shard()]; }

 private:
  struct alignas(64) Holder {
    DevicePtr<B> device;
  };

  std::array<DevicePtr<B>, shard_count> shares_;
};

/// Gives every handle of one id the same state. Only opening and closing a device take its lock.
template <Backend B>
class DeviceRegistry {
 public:
  static DevicePtr<B> open(int id) {
    auto& local = ProcessLocal<DeviceRegistry>::get();
    DeviceRegistry& registry = local.value;
    const std::lock_guard lock{registry.mutex_};
    if (const auto known = registry.slots_.find(id); known != registry.slots_.end()) {
      if (DevicePtr<B> device = known->second.handles.lock()) return device;
    }
    if (const int count = B::device_count(); id < 0 || id >= count) {
      refuse("there is no device {}: {} has {}", id, std::string_view{B::name}, count);
    }
    Slot& slot = registry.slots_[id];
    if (!slot.state) slot.state = std::make_unique<DeviceState<B>>(id, local.inherited());
    if (registry.watcher_) slot.state->observers.add(registry.watcher_);
    DevicePtr<B> device{slot.state.get(), [&registry, &slot](DeviceState<B>*) { registry.close(slot); }};
    ++slot.generations;
    slot.handles = device;
    return device;
  }

  /// Sets the one observer of all devices, those opened later included. Null removes it.
  static void watch_all(const std::shared_ptr<Observer<B>>& watcher) {
    DeviceRegistry& registry = ProcessLocal<DeviceRegistry>::get().value;
    const std::lock_guard lock{registry.mutex_};
    for (const auto& [id, slot] : registry.slots_) {
      if (slot.state && registry.watcher_) slot.state->observers.remove(registry.watcher_);
      if (slot.state && watcher) slot.state->observers.add(watcher);
    }
    registry.watcher_ = watcher;
  }

 private:
  struct Slot {
    std::unique_ptr<DeviceState<B>> state;
    std::weak_ptr<DeviceState<B>> handles;
    int generations = 0;  // 2 while one thread reopens the device that another is still closing.
  };

  /// Never waits. While a borrowed stream is still at work the state stays, for the next Device to take up.
  void close(Slot& slot) noexcept {
    DeviceState<B>& device = *slot.state;
    if (device.inherited()) return;
    device.clean_up("~Device", [&] { device.streams.for_each([](auto& stream) { stream.poll(); }); });

    std::unique_ptr<DeviceState<B>> closed;  // Dies after the lock is released.
    const std::lock_guard lock{mutex_};
    bool idle = --slot.generations == 0;
    device.streams.for_each([&](auto& stream) { idle = idle && stream.timeline.settled(); });
    if (idle) closed = std::move(slot.state);
  }

  std::mutex mutex_;
  std::map<int, Slot> slots_;
  std::shared_ptr<Observer<B>> watcher_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
