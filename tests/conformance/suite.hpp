#pragma once

// The guarantees that every backend keeps. The suite is compiled once per backend's folder, whose
// backends.hpp defines the list `cannpp::test::Backends` and specialises `Traits`. Its macro
// BACKEND_HEADER names the backend's header for one family of calls.
//
// Only one gate per device is closed at a time: on some backends a blocked host function holds up the others.

#include "backends.hpp"
#include "support/harness.hpp"
#include "support/random_cases.hpp"

#include <cstddef>

namespace cannpp::test {

/// Tensors for a gradient whose every output is known: probs of 1/4 and 3/4 give −0.375 and 0.375. It is the
/// operator that most backends need a workspace for.
template <Backend B>
struct KnownGradient {
  using Op = FusedSoftmaxGrad<float>;
  static constexpr std::size_t rows = 2048;

  explicit KnownGradient(const Rig<B>& rig)
      : probs{rig.upload(pairs(0.25F, 0.75F))},
        grad_output{rig.filled(rows, 1)},
        values{rig.upload({1, 3})},
        out{rig.filled(2 * rows, 0)} {}

  static std::vector<float> pairs(float first, float second) {
    std::vector<float> all(2 * rows, first);
    for (std::size_t row = 0; row < rows; ++row) all[2 * row + 1] = second;
    return all;
  }

  static std::vector<float> expected() { return pairs(-0.375F, 0.375F); }

  ArgsOf<Op, B> args() {
    return {probs.view({rows, 2}), grad_output.view({rows, 1}), values.view({2, 1}), out.view({rows, 2})};
  }

  DeviceBuffer<float, B> probs, grad_output, values, out;
};

}  // namespace cannpp::test
