// Test double of CANN: the part of acl_rt.h for pinning host memory.
#pragma once

#include "acl/acl_base.h"

inline constexpr unsigned long ACL_HOST_REG_PINNED = 0x10000000;
inline constexpr aclError ACL_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 507910;
inline constexpr aclError ACL_ERROR_HOST_MEMORY_NOT_REGISTERED = 507911;

extern "C" {

aclError aclrtHostRegisterV2(void* memory, uint64_t bytes, uint32_t flags);
aclError aclrtHostUnregister(void* memory);
}

// What a test can ask of this part, and do to it.
namespace cann_double {

/// The ranges that are registered at present.
int live_registrations();

/// The Linux release that `uname` reports from now on, whatever the host runs. It is 6.6.0 at first.
void set_kernel_release(const char* release);

}  // namespace cann_double
