#pragma once

#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/core/error.hpp>

#include <cuda.h>
#include <cuda_runtime.h>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

/// A function of the driver, found at run time, so that a program needs no libcuda to link, or to start on a
/// machine without a GPU.
template <class Function>
class DriverCall {
 public:
  explicit DriverCall(const char* name) : name_{name} {
    constexpr unsigned interface_version = 12000;
    void* address = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &address, interface_version, cudaEnableDefault),
          "cudaGetDriverEntryPointByVersion");
    if (address == nullptr) refuse("the CUDA driver has no {}", name);
    function_ = reinterpret_cast<Function*>(address);
  }

  /// The driver and the runtime give an error the same number.
  template <class... Arguments>
  cudaError_t status(Arguments... arguments) const noexcept {
    return static_cast<cudaError_t>(function_(arguments...));
  }

  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    check(status(arguments...), name_);
  }

  /// For a call that gives something back.
  template <class... Arguments>
  void release(Arguments... arguments) const {
    check_release(status(arguments...), name_);
  }

 private:
  const char* name_;
  Function* function_ = nullptr;
};

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
