// What the double takes for a binary of kernels: a shared object for the host, which exports one KernelEntry
// named cann_double_kernel_NAME for each.
#pragma once

#include <acl/acl_rt.h>

#include <cstddef>
#include <cstdint>

namespace cann_double {

/// What one block runs on.
class Core {
 public:
  std::uint32_t block = 0;
  std::uint32_t blocks = 0;

  /// Where the host finds `count` elements of device memory. It is a misuse if they are not in one
  /// allocation.
  template <class T>
  T* at(T* address, std::size_t count) {
    return static_cast<T*>(host_address(address, count * sizeof(T)));
  }

 protected:
  ~Core() = default;

 private:
  virtual void* host_address(const void* address, std::size_t bytes) = 0;
};

struct KernelEntry {
  aclrtKernelType type;
  std::size_t argument_bytes;
  void (*run)(Core& core, const void* arguments);
};

}  // namespace cann_double
