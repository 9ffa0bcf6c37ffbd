#pragma once

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/runtime/devices.hpp>

#include <acl/acl_rt.h>

#include <chrono>
#include <cstdint>

namespace cannpp::inline CANNPP_ABI {

template <>
struct DeviceQueries<Ascend> {
  /// CANN gives the name of device 0 for all.
  static DeviceInfo info(const Ascend& /*backend*/) {
    const char* name = aclrtGetSocName();
    if (name == nullptr) refuse("aclrtGetSocName failed: {}", ascend::detail::take_error_text());
    aclrtRunMode mode{};
    ascend::check(aclrtGetRunMode(&mode), "aclrtGetRunMode");
    return {name, mode == ACL_HOST ? RunMode::host : RunMode::device};
  }

  static bool can_access(const Ascend& backend, int peer) { return backend.can_access(peer); }
  static void enable_access(Ascend& backend, int peer) { backend.link_to(peer); }

  static std::chrono::nanoseconds timestamp(aclrtEvent event) {
    std::uint64_t since_boot = 0;
    ascend::check(aclrtEventGetTimestamp(event, &since_boot), "aclrtEventGetTimestamp");
    return std::chrono::microseconds{since_boot};
  }
};

}  // namespace cannpp::inline CANNPP_ABI
