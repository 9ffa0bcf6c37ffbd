#pragma once

#include <cannpp/backend/cuda/kernels/indexing.cuh>
#include <cannpp/runtime/graph_backend.hpp>

#include <cuda_runtime.h>

#include <concepts>
#include <cstdint>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

struct Decision {
  BranchCondition condition;
  cudaGraphConditionalHandle handle;
};

/// One thread tells the conditional node behind it which side to take.
template <std::signed_integral Integer>
__global__ void decide_kernel(Decision decision, Share /*unused*/) {
  if (threadIdx.x != 0) return;
  const BranchCondition& condition = decision.condition;
  const std::int64_t value = *static_cast<const Integer*>(condition.value);
  const unsigned ordering = value < condition.constant ? 1 : value == condition.constant ? 2 : 4;
  cudaGraphSetConditional(decision.handle, static_cast<unsigned>(condition.comparison) & ordering);
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
