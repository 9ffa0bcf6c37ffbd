#pragma once

#include <cannpp/core/error.hpp>

#include <cuda_runtime.h>

#include <string_view>

static_assert(CUDART_VERSION >= 12080, "cannpp needs CUDA 12.8 or newer");

// Not `cannpp::cuda`, which after `using namespace cannpp` would make NVIDIA's own `cuda::` ambiguous.
namespace cannpp::inline CANNPP_ABI::gpu::detail {

/// Whether the context is beyond use after this error.
constexpr bool is_sticky(cudaError_t status) noexcept {
  switch (status) {
    case cudaErrorAssert:
    case cudaErrorContained:
    case cudaErrorContextIsDestroyed:
    case cudaErrorECCUncorrectable:
    case cudaErrorExternalDevice:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorMpsClientTerminated:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorTensorMemoryLeak:
      return true;
    default:
      return false;
  }
}

/// Keeps a failure that we deal with out of the application's next `cudaGetLastError`.
inline void dismiss(cudaError_t status) noexcept {
  if (status != cudaSuccess && cudaPeekAtLastError() == status) cudaGetLastError();
}

[[noreturn, gnu::cold]] inline void throw_status(cudaError_t status, std::string_view call) {
  dismiss(status);
  const int code = static_cast<int>(status);
  const std::string message = fmt::format("{} failed with {} ({}): {}", call, cudaGetErrorName(status), code,
                                          cudaGetErrorString(status));
  if (is_sticky(status)) throw DeviceLost{message, code};
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory{message, code};
  throw Error{message, code};
}

inline void check(cudaError_t status, std::string_view call) {
  if (status != cudaSuccess) throw_status(status, call);
}

/// For a wait, which the destructor of a static object may make after the runtime has shut down.
inline void check_wait(cudaError_t status, std::string_view call) {
  if (status != cudaErrorCudartUnloading) check(status, call);
}

/// Whether the work that a query asked about has ended.
inline bool check_query(cudaError_t status, std::string_view call) {
  if (status != cudaErrorNotReady) check_wait(status, call);
  dismiss(status);
  return status != cudaErrorNotReady;
}

/// For a call that gives something back, which a dead context has taken with it already.
inline void check_release(cudaError_t status, std::string_view call) {
  if (!is_sticky(status)) check_wait(status, call);
  dismiss(status);
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
