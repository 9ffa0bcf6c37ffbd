#pragma once

#include <cannpp/backend/cuda/host_calls.cuh>
#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>

#include <cuda_runtime.h>

#include <cstddef>
#include <mutex>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

/// Device and pinned memory for the pools. Thread-safe; callers have the device bound.
///
/// Freeing may wait for the whole device, so it is put off while a host function is pending, unless memory
/// has run out.
class Allocator {
 public:
  /// Null when memory has run out.
  void* allocate(MemorySpace space, std::size_t bytes) {
    if (!host_calls_.pending()) free_retired();
    if (void* data = try_allocate(space, bytes)) return data;
    return free_retired() ? try_allocate(space, bytes) : nullptr;
  }

  void free(MemorySpace space, void* data) {
    {
      const std::lock_guard lock{mutex_};
      retired_.emplace_back(space, data);
    }
    if (!host_calls_.pending()) free_retired();
  }

  /// May block. Returns whether there was anything to free.
  bool free_retired() noexcept {
    std::unique_lock lock{mutex_};
    const auto blocks = std::exchange(retired_, {});
    lock.unlock();
    for (const Block& block : blocks) cannpp::detail::reporting("freeing memory", [&] { free_now(block); });
    return !blocks.empty();
  }

 private:
  using Block = std::pair<MemorySpace, void*>;

  static void* try_allocate(MemorySpace space, std::size_t bytes) {
    const bool on_device = space == MemorySpace::device;
    void* data = nullptr;
    const cudaError_t status = on_device ? cudaMalloc(&data, bytes) : cudaMallocHost(&data, bytes);
    // Some drivers call a size that they cannot pin invalid.
    const bool too_much =
        status == cudaErrorMemoryAllocation || (!on_device && status == cudaErrorInvalidValue);
    if (!too_much) check(status, on_device ? "cudaMalloc" : "cudaMallocHost");
    dismiss(status);
    return status == cudaSuccess ? data : nullptr;
  }

  static void free_now(const Block& block) {
    const auto [space, data] = block;
    if (space == MemorySpace::device) return check_release(cudaFree(data), "cudaFree");
    check_release(cudaFreeHost(data), "cudaFreeHost");
  }

  HostCalls host_calls_;
  std::mutex mutex_;
  std::vector<Block> retired_;
};

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
