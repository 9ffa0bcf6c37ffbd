#pragma once

// What a device says about itself and its peers, its default stream, and its clock.

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/peer_access.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/event.hpp>
#include <cannpp/runtime/stream.hpp>

#include <chrono>
#include <concepts>
#include <string>

namespace cannpp::inline CANNPP_ABI {

/// Whether the program runs on a host beside the device, or on the device's own processor.
enum class RunMode { host, device };

struct DeviceInfo {
  std::string name;
  RunMode run_mode;
};

/// A backend specialises this. The device is bound during each call, and `peer` is another valid id.
template <class B>
struct DeviceQueries;

template <class B>
concept DescribesDevices = Backend<B> && requires(B& backend, int peer) {
  { DeviceQueries<B>::info(backend) } -> std::same_as<DeviceInfo>;
  { DeviceQueries<B>::can_access(backend, peer) } -> std::same_as<bool>;
  DeviceQueries<B>::enable_access(backend, peer);
};

/// `timestamp` is asked only for an event whose record is complete.
template <class B>
concept StampsEvents = Backend<B> && requires(typename B::NativeEvent event) {
  { DeviceQueries<B>::timestamp(event) } -> std::same_as<std::chrono::nanoseconds>;
};

template <class B>
concept HasDefaultStream = Backend<B> && requires(B& backend) {
  { backend.default_stream() } -> std::same_as<typename B::NativeStream>;
};

template <DescribesDevices B>
[[nodiscard]] DeviceInfo device_info(const Device<B>& device, Where where = Where::current()) {
  const CallSite site{"device_info", where};
  auto& state = *detail::Internals::of(device, "device", site);
  return state.call(site, [&] { return DeviceQueries<B>::info(state.backend); });
}

/// Whether work on `device` can be given access to the memory of `peer`.
template <DescribesDevices B>
[[nodiscard]] bool can_access_peer(const Device<B>& device, const Device<B>& peer,
                                   Where where = Where::current()) {
  const CallSite site{"can_access_peer", where};
  auto& state = *detail::Internals::of(device, "device", site);
  const int id = detail::Internals::of(peer, "peer", site)->id;
  return state.call(site, [&] { return id == state.id || DeviceQueries<B>::can_access(state.backend, id); });
}

/// Gives that access for as long as both stay open. Copies between devices work without this call.
template <DescribesDevices B>
void enable_peer_access(const Device<B>& device, const Device<B>& peer, Where where = Where::current()) {
  const CallSite site{"enable_peer_access", where};
  auto& state = *detail::Internals::of(device, "device", site);
  const int id = detail::Internals::of(peer, "peer", site)->id;
  state.call(site, [&] {
    if (id == state.id) return;
    if (!DeviceQueries<B>::can_access(state.backend, id)) detail::refuse_peer_access(state.id, id);
    DeviceQueries<B>::enable_access(state.backend, id);
  });
}

/// A borrowed handle on the one stream that the device always has. It has no special order with the others.
template <HasDefaultStream B>
[[nodiscard]] Stream<B> default_stream(const Device<B>& device, Where where = Where::current()) {
  const CallSite site{"default_stream", where};
  auto& state = *detail::Internals::of(device, "device", site);
  return Stream<B>::borrow(device, state.call(site, [&] { return state.default_stream(); }), where);
}

/// When the event's record was reached, on the device's own clock. Waits for it.
template <StampsEvents B>
[[nodiscard]] std::chrono::nanoseconds timestamp(const Event<B>& event, Timeout timeout = {},
                                                 Where where = Where::current()) {
  const CallSite site{"timestamp", where};
  const auto& state = *detail::Internals::of(event, "event", site);
  return state.device->call(site, [&] {
    if (!state.recorded()) refuse("the event was never recorded");
    state.synchronize(detail::Deadline{timeout});
    return DeviceQueries<B>::timestamp(state.native);
  });
}

}  // namespace cannpp::inline CANNPP_ABI
