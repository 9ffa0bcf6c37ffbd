#pragma once

#include <cannpp/backend/cuda/backend.cuh>
#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/pinning.hpp>

#include <cuda_runtime.h>

#include <cstddef>

namespace cannpp::inline CANNPP_ABI {

template <>
struct Pinning<Cuda> {
  static std::size_t granule() noexcept { return 1; }

  static void pin(Cuda& backend, void* data, std::size_t bytes, bool writable) {
    // Fills, and copies within the host, are kernels that follow the host's own pointer.
    if (!has(backend, cudaDevAttrCanUseHostPointerForRegisteredMem)) {
      refuse("device {} cannot reach pinned memory at its host address; use a HostBuffer", backend.native());
    }
    const bool read_only = !writable && has(backend, cudaDevAttrHostRegisterReadOnlySupported);
    gpu::detail::check(
        cudaHostRegister(data, bytes, read_only ? cudaHostRegisterReadOnly : cudaHostRegisterDefault),
        "cudaHostRegister");
  }

  /// May wait for the whole device. Unlike a free it cannot be put off, since the memory is about to go.
  static void unpin(void* data) {
    gpu::detail::check_release(cudaHostUnregister(data), "cudaHostUnregister");
  }

 private:
  static bool has(const Cuda& backend, cudaDeviceAttr attribute) {
    int value = 0;
    gpu::detail::check(cudaDeviceGetAttribute(&value, attribute, backend.native()), "cudaDeviceGetAttribute");
    return value != 0;
  }
};

}  // namespace cannpp::inline CANNPP_ABI
