#pragma once

#include <cannpp/backend/cuda/backend.cuh>
#include <cannpp/runtime/devices.hpp>

#include <cuda_runtime.h>

namespace cannpp::inline CANNPP_ABI {

/// CUDA's events give only differences of time, so there is no `timestamp`.
template <>
struct DeviceQueries<Cuda> {
  static DeviceInfo info(const Cuda& backend) {
    cudaDeviceProp properties{};
    gpu::detail::check(cudaGetDeviceProperties(&properties, backend.native()), "cudaGetDeviceProperties");
    return {properties.name, RunMode::host};
  }

  static bool can_access(const Cuda& backend, int peer) {
    int possible = 0;
    gpu::detail::check(cudaDeviceCanAccessPeer(&possible, backend.native(), peer), "cudaDeviceCanAccessPeer");
    return possible != 0;
  }

  static void enable_access(const Cuda& /*backend*/, int peer) {
    const cudaError_t status = cudaDeviceEnablePeerAccess(peer, 0);
    if (status == cudaErrorPeerAccessAlreadyEnabled) return gpu::detail::dismiss(status);
    gpu::detail::check(status, "cudaDeviceEnablePeerAccess");
  }
};

}  // namespace cannpp::inline CANNPP_ABI
