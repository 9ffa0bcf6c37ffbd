// Registering host memory. Unregistering takes effect at once, whatever is queued.
#include "pinning.hpp"

#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdio>
#include <map>

#include "memory.hpp"
#include "runtime.hpp"

namespace cann_double {
namespace {

struct Registrations {
  struct Range {
    std::uintptr_t end;
    int device;
  };

  /// The end of the last range that starts at or before `address`, or 0. The caller holds the lock.
  std::uintptr_t end_below(std::uintptr_t address) const {
    const auto below = ranges.lower_bound(address);
    return below != ranges.end() ? below->second.end : 0;
  }

  std::mutex mutex;
  std::map<std::uintptr_t, Range, std::greater<>> ranges;
};

std::atomic<const char*> kernel_release = "6.6.0";

std::size_t registered_bytes_from(const void* address) {
  auto& all = immortal<Registrations>();
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  const std::scoped_lock lock{all.mutex};
  return std::max(all.end_below(start), start) - start;
}

}  // namespace

bool is_registered(const void* address) { return registered_bytes_from(address) > 0; }

void require_registered(const void* address, std::size_t bytes) {
  forbid(registered_bytes_from(address) < bytes, "an asynchronous copy left its registered host memory");
}

int live_registrations() {
  auto& all = immortal<Registrations>();
  const std::scoped_lock lock{all.mutex};
  return static_cast<int>(all.ranges.size());
}

void set_kernel_release(const char* release) { kernel_release = release; }

}  // namespace cann_double

using namespace cann_double;

// The host's kernel is part of the machine that the double stands for.
int uname(utsname* name) noexcept {
  const auto status = static_cast<int>(::syscall(SYS_uname, name));
  if (status == 0) std::snprintf(name->release, sizeof name->release, "%s", kernel_release.load());
  return status;
}

aclError aclrtHostRegisterV2(void* memory, uint64_t bytes, uint32_t flags) {
  return call(__func__, [&] {
    require(memory != nullptr && bytes > 0, ACL_ERROR_INVALID_PARAM, "the address is null, or the size 0");
    require(flags == ACL_HOST_REG_PINNED, ACL_ERROR_RT_PARAM_INVALID, "the double has no other flag");
    forbid(!is_aligned(memory, 4096), "aclrtHostRegisterV2 needs an address on a 4 KiB page");
    forbid(space_of(memory) != Space::pageable, "ACL_HOST_REG_PINNED is for pageable memory only");
    const int device = current_context().device;
    auto& all = immortal<Registrations>();
    const auto start = reinterpret_cast<std::uintptr_t>(memory);
    const std::scoped_lock lock{all.mutex};
    require(all.end_below(start + bytes - 1) <= start, ACL_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
            "the memory range has already been registered");
    all.ranges[start] = {start + bytes, device};
  });
}

aclError aclrtHostUnregister(void* memory) {
  return releasing_call(__func__, [&] {
    const int device = current_context().device;
    auto& all = immortal<Registrations>();
    const std::scoped_lock lock{all.mutex};
    const auto range = all.ranges.extract(reinterpret_cast<std::uintptr_t>(memory));
    require(!range.empty(), ACL_ERROR_HOST_MEMORY_NOT_REGISTERED, "the host pointer has not been registered");
    forbid(range.mapped().device != device, "host memory unregistered on another device");
  });
}
