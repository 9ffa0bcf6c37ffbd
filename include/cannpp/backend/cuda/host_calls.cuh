#pragma once

#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/core/backend.hpp>

#include <cuda_runtime.h>

#include <atomic>
#include <cstddef>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

/// The host functions queued on all devices. Thread-safe.
///
/// One of them may be waiting for the very thread that is in the library now. So while any is pending, a
/// CUDA call that waits for the whole device might never return.
///
/// Each shared library with hidden visibility has its own count. An object keeps to the one of the library
/// that made it, whichever library calls.
class HostCalls {
 public:
  [[nodiscard]] bool pending() const noexcept { return count_->load() > 0; }

  void launch(cudaStream_t stream, HostCall& call) const {
    expect(1);
    const cudaError_t status = cudaLaunchHostFunc(stream, run_, &call);
    if (status != cudaSuccess) cancel(1);
    check(status, "cudaLaunchHostFunc");
  }

  /// For a stream under capture. Each replay has to `expect` the call.
  void capture(cudaStream_t stream, HostCall& call) const {
    check(cudaLaunchHostFunc(stream, run_, &call), "cudaLaunchHostFunc");
  }

  void expect(std::size_t calls) const noexcept { *count_ += calls; }
  void cancel(std::size_t calls) const noexcept { *count_ -= calls; }

 private:
  static void run(void* call) {
    static_cast<HostCall*>(call)->run();
    --count;
  }

  static inline std::atomic<std::size_t> count{0};

  std::atomic<std::size_t>* count_ = &count;
  void (*run_)(void*) = run;
};

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
