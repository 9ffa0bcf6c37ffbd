#pragma once

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/pinning.hpp>

#include <acl/acl_rt.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>

namespace cannpp::inline CANNPP_ABI {

template <>
struct Pinning<Ascend> {
  /// CANN registers only from the start of a page.
  static std::size_t granule() noexcept { return static_cast<std::size_t>(::getpagesize()); }

  /// CANN's flag for read-only memory is reserved, and not supported yet.
  static void pin(Ascend& /*backend*/, void* data, std::size_t bytes, bool /*writable*/) {
    // CANN's manual promises a fault on older kernels, not a status code.
    if (utsname system{}; ::uname(&system) == 0 && ::strverscmp(system.release, "5.11") < 0) {
      refuse("CANN can pin existing memory only from Linux 5.11 on, and this is {}; use a HostBuffer",
             system.release);
    }
    ascend::check(aclrtHostRegisterV2(data, bytes, ACL_HOST_REG_PINNED), "aclrtHostRegisterV2");
  }

  static void unpin(void* data) { ascend::check(aclrtHostUnregister(data), "aclrtHostUnregister"); }
};

}  // namespace cannpp::inline CANNPP_ABI
