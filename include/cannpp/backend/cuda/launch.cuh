#pragma once

#include <cannpp/backend/cuda/kernels/indexing.cuh>
#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/core/rounding.hpp>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

using cannpp::detail::divide_up;
using cannpp::detail::round_up;

/// The most that CUDA allows along x.
inline constexpr std::size_t max_grid_blocks = INT32_MAX;

/// How a kernel's units of work are spread over blocks.
struct Grid {
  /// Each block gets `least_share` units, or as many more as it takes to stay within `max_blocks`.
  Grid(std::size_t units, dim3 block_shape, std::size_t max_blocks = max_grid_blocks,
       std::size_t least_share = 1) noexcept
      : share{units, std::max(least_share, divide_up(units, max_blocks))},
        blocks{static_cast<unsigned>(divide_up(units, share.per_block))},
        threads{block_shape} {}

  Share share;
  unsigned blocks;
  dim3 threads;
  std::size_t shared_bytes = 0;
};

/// Every kernel has this form.
template <class Problem>
Problem problem_of(void (*kernel)(Problem, Share));

/// A `launch` of one kernel. A plan keeps this, and not the kernel's address: each shared library may have
/// its own copy of the CUDA runtime, which knows that library's kernels alone.
template <class Problem>
using Launcher = void (*)(cudaStream_t, Grid, Problem);

/// Asynchronous. CUDA copies the arguments before it returns.
template <auto Function>
void launch(cudaStream_t stream, Grid grid, decltype(problem_of(Function)) problem) {
  void* arguments[] = {&problem, &grid.share};
  check(cudaLaunchKernel(Function, dim3{grid.blocks}, grid.threads, arguments, grid.shared_bytes, stream),
        "cudaLaunchKernel");
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
