#pragma once

#include "support/harness.hpp"

#include <cannpp/cuda.cuh>

#include <cstddef>
#include <tuple>

// clang-format off
#define BACKEND_HEADER(family) <cannpp/cuda/family.cuh>  // NOLINT(bugprone-macro-parentheses)
// clang-format on

namespace cannpp::test {

using Backends = std::tuple<Cuda>;

template <>
struct Traits<Cuda> {
  static constexpr bool exact = true;
  static constexpr std::size_t thinning = CANNPP_TEST_THINNING;

  struct Variant {};

  // Streams that share one of the GPU's queues hold each other up, which would hang a test with a gate.
  static inline const ScopedVariable queues{"CUDA_DEVICE_MAX_CONNECTIONS", "32"};
};

}  // namespace cannpp::test
