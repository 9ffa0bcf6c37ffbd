#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/observe/checker/call.hpp>
#include <cannpp/observe/checker/launch.hpp>
#include <cannpp/observe/checker/memory_map.hpp>
#include <cannpp/observe/checker/order.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>

#include <map>
#include <memory>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// The library drops its own state of a borrowed stream whenever its polling allows, so that is no key.
template <Backend B>
using StreamKey = std::pair<int, typename B::NativeStream>;

template <Backend B>
StreamKey<B> key_of(const StreamLease<B>& lease) noexcept {
  return {lease.device->id, lease.stream.native()};
}

/// Streams whose work can race: those that really run, or the branches of one capture.
template <Backend B>
struct Scope {
  Order order;
  std::map<StreamKey<B>, Lane> lanes;
  std::map<const EventState<B>*, SignalPtr> events;
};

template <Backend B>
struct Capture : Scope<B> {
  StreamKey<B> origin{};
  std::map<std::shared_ptr<Memory>, std::shared_ptr<Memory>> stand_ins;

  /// Captured work does not run, so it can race only with itself, and reads what is there at each replay.
  void isolate(Launch& launch) {
    for (std::shared_ptr<Memory>& memory : launch.memories) {
      std::shared_ptr<Memory>& stand_in = stand_ins[memory];
      if (!stand_in) stand_in = std::make_shared<Memory>();
      memory = stand_in;
    }
  }
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
