// Registered host memory, which copies then take for pinned.

#include "machine.hpp"

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

cudaError_t cudaHostRegister(void* data, std::size_t bytes, unsigned flags) {
  return in_context([&](CUctx_st&, Lock&) {
    if (data == nullptr || bytes == 0 || (flags & ~cudaHostRegisterReadOnly) != 0)
      return cudaErrorInvalidValue;
    auto& known = machine().allocations;
    const auto* const start = static_cast<const std::byte*>(data);
    const auto below = known.upper_bound(start + bytes);
    if (below != known.end() && below->first + below->second.bytes > start) {
      return cudaErrorHostMemoryAlreadyRegistered;
    }
    known[start] = {bytes, false};
    return cudaSuccess;
  });
}

cudaError_t cudaHostUnregister(void* data) {
  const cudaError_t status = in_context([](CUctx_st& context, Lock& lock) {
    wait_for(context, lock);  // Nothing says that CUDA does not.
    return cudaSuccess;
  });
  const Lock lock{machine().mutex};
  const auto range = machine().allocations.extract(static_cast<const std::byte*>(data));
  require(range && !range.mapped().on_device, "memory must be unregistered once, by its first address");
  return status;
}

// NOLINTEND(readability-identifier-naming)
