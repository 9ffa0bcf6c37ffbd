#pragma once

#include <cannpp/backend/cuda/launch.cuh>
#include <cannpp/backend/cuda/status.cuh>

#include <cuda_runtime.h>

#include <atomic>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

/// Loads the program's kernels onto one device ahead of their use. Thread-safe.
///
/// CUDA loads a kernel at its first launch, and may wait for the whole device to do so. Behind a host
/// function that waits for the launching thread, that is a deadlock.
class Preloader {
 public:
  /// One of the kernels that the program uses. It joins the list during static initialisation.
  struct Entry {
    explicit Entry(bool (*loader)() noexcept) noexcept : load{loader}, older{newest.load()} {
      while (!newest.compare_exchange_weak(older, this)) {
      }
    }

    bool (*load)() noexcept;
    const Entry* older;
  };

  /// Loads those that have joined since the last call. The caller has the device bound.
  void catch_up() noexcept {
    const Entry* const first = newest.load();
    const Entry* const loaded = loaded_.load();
    bool complete = true;
    for (const Entry* entry = first; entry != nullptr && entry != loaded; entry = entry->older) {
      complete = entry->load() && complete;
    }
    if (complete) loaded_ = first;
  }

 private:
  static inline std::atomic<const Entry*> newest{nullptr};

  std::atomic<const Entry*> loaded_{nullptr};
};

/// One for each kernel, for the same reason as a Launcher.
template <auto Function>
bool load_kernel() noexcept {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(Function));
  dismiss(status);  // A kernel that cannot be loaded says so when it is launched.
  return status == cudaSuccess;
}

template <auto Function>
inline const Preloader::Entry preloader_entry{load_kernel<Function>};

/// Returns the kernel's Launcher. Merely compiling the call puts it on the preloader's list.
template <auto Function>
auto preloaded() noexcept {
  static_cast<void>(&preloader_entry<Function>);
  return &launch<Function>;
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
