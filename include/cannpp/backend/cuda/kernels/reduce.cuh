#pragma once

#include <cannpp/backend/cuda/kernels/indexing.cuh>
#include <cannpp/backend/cuda/kernels/intrinsics.cuh>

#include <cuda_runtime.h>

#include <concepts>
#include <limits>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

template <class Combine>
concept Reduction = std::invocable<Combine, float, float> && requires { Combine::identity; };

struct Sum {
  static constexpr float identity = 0;
  __device__ float operator()(float a, float b) const { return add(a, b); }
};

/// Passes over NaN.
struct Max {
  static constexpr float identity = -std::numeric_limits<float>::infinity();
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Gives every thread the reduction over its team: the threads with its `threadIdx.y`. A team is either a
/// power of two up to a warp, or whole warps and the whole block. The whole block must call it.
template <Reduction Combine>
__device__ float reduce_team(float value, Combine combine) {
  if (blockDim.x <= warp_lanes) return reduce_lanes(value, blockDim.x, combine);

  __shared__ float of_warp[warp_lanes];
  const unsigned lane = threadIdx.x % warp_lanes;
  value = reduce_lanes(value, warp_lanes, combine);
  if (lane == 0) of_warp[threadIdx.x / warp_lanes] = value;
  __syncthreads();
  value = lane < blockDim.x / warp_lanes ? of_warp[lane] : Combine::identity;
  __syncthreads();
  return reduce_lanes(value, warp_lanes, combine);
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
