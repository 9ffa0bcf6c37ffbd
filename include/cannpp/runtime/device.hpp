#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/res_limit.hpp>
#include <cannpp/memory/pool.hpp>
#include <cannpp/runtime/detail/device_registry.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>

#include <cstddef>
#include <memory>
#include <source_location>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// The default argument through which a call learns the user's file and line.
using Where = std::source_location;

/// A copyable handle on a device. Any thread may use it.
///
/// The device stays open, with its limits and cached memory, while any handle, stream, event, buffer, view or
/// executor refers to it.
template <Backend B>
class Device {
 public:
  explicit Device(int id, Where where = Where::current())
      : state_{detail::located({"Device", where},
                               [id] {
                                 detail::forbid_in_host_function();
                                 return detail::DeviceRegistry<B>::open(id);
                               })},
        shares_{std::make_shared<detail::DeviceShares<B>>(state_)} {}

  [[nodiscard]] static int count(Where where = Where::current()) {
    return detail::located({"Device::count", where}, B::device_count);
  }

  [[nodiscard]] int id(Where where = Where::current()) const { return state({"Device::id", where}).id; }

  [[nodiscard]] typename B::NativeDevice native(Where where = Where::current()) const {
    return state({"Device::native", where}).backend.native();
  }

  [[nodiscard]] DeviceProperties properties(Where where = Where::current()) const {
    return state({"Device::properties", where}).properties;
  }

  /// Waits for the work of all this device's streams, and throws the first failure among it.
  void synchronize(Timeout timeout = {}, Where where = Where::current()) const {
    call({"Device::synchronize", where}, [&] {
      state_->streams.synchronize(detail::HostWait{state_->observers, *state_}, detail::Deadline{timeout});
    });
  }

  /// The device's limit, else the hardware's count.
  [[nodiscard]] CoreCount res_limit(Where where = Where::current()) const {
    return call({"Device::res_limit", where}, [&] { return state_->cores(); });
  }

  /// Caps operators planned from now on, on streams with no limit of their own. A field left out stays.
  void set_res_limit(const ResLimit& limit, Where where = Where::current()) const {
    call({"Device::set_res_limit", where}, [&] { state_->limit.set(limit); });
  }

  void reset_res_limit(Where where = Where::current()) const {
    call({"Device::reset_res_limit", where}, [&] { state_->limit.reset(); });
  }

  /// The limit of the stream that the calling thread uses (`Stream::use_res_limit`), else the device's.
  [[nodiscard]] CoreCount thread_res_limit(Where where = Where::current()) const {
    return call({"Device::thread_res_limit", where}, [&] {
      const auto* used = detail::ThreadStream<B>::get();
      if (used != nullptr && used->device->id == state_->id) return used->device->cores(used->stream);
      if constexpr (KeepsLimits<B>) {
        if (used == nullptr) return state_->backend.thread_limit();
      }
      return state_->cores();
    });
  }

  /// The pool of device memory, or that of pinned host memory.
  [[nodiscard]] MemoryStats memory_stats(MemorySpace space = MemorySpace::device,
                                         Where where = Where::current()) const {
    return call({"Device::memory_stats", where}, [&] { return state_->pool(space).stats(); });
  }

  /// Gives both pools' unused memory back to the backend, and returns how many bytes that was.
  std::size_t trim_memory(Where where = Where::current()) const {
    return call({"Device::trim_memory", where}, [&] {
      state_->poll_streams();
      return state_->trim();
    });
  }

  /// Caps the device memory that the pool reserves from now on. The default is all that the device has.
  void set_memory_limit(std::size_t bytes, Where where = Where::current()) const {
    call({"Device::set_memory_limit", where}, [&] { state_->pool(MemorySpace::device).set_limit(bytes); });
  }

  friend bool operator==(const Device& a, const Device& b) { return a.id() == b.id(); }

 private:
  friend detail::Internals;

  explicit Device(detail::DevicePtr<B> state) noexcept : state_{std::move(state)} {}

  detail::DeviceState<B>& state(const CallSite& site) const {
    return *detail::Internals::of(*this, "device", site);
  }

  decltype(auto) call(const CallSite& site, const auto& body) const { return state(site).call(site, body); }

  detail::DevicePtr<B> state_;
  std::shared_ptr<const detail::DeviceShares<B>> shares_;  // Null in a handle that a stream or view gave.
};

}  // namespace cannpp::inline CANNPP_ABI
