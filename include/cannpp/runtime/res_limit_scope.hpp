#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/res_limit.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/stream.hpp>

#include <optional>

namespace cannpp::inline CANNPP_ABI {

/// Sets a limit on a device or stream, and restores what was there before when it ends. The limit holds for
/// all threads, and for operators planned meanwhile even if they run later.
template <Backend B>
class [[nodiscard]] ResLimitScope {
 public:
  ResLimitScope(const Device<B>& device, const ResLimit& limit, Where where = Where::current())
      : device_{detail::Internals::of(device, "device", {name, where})} {
    open(limit, where);
  }

  ResLimitScope(const Stream<B>& stream, const ResLimit& limit, Where where = Where::current())
      : lease_{*detail::Internals::of(stream, "stream", {name, where})}, device_{lease_->device} {
    open(limit, where);
  }

  ResLimitScope(const ResLimitScope&) = delete;
  ResLimitScope& operator=(const ResLimitScope&) = delete;

  ~ResLimitScope() {
    device_->clean_up("~ResLimitScope", [&] { slot().close_scope(this); });
  }

 private:
  static constexpr const char* name = "ResLimitScope";

  detail::LimitSlot& slot() const noexcept { return lease_ ? lease_->stream.limit : device_->limit; }

  void open(const ResLimit& limit, Where where) {
    device_->call({name, where}, [&] { slot().open_scope(this, limit); });
  }

  std::optional<detail::StreamLease<B>> lease_;
  detail::DevicePtr<B> device_;
};

}  // namespace cannpp::inline CANNPP_ABI
