#pragma once

// Tells the conformance suite in tests/conformance/ which backend to test.

#include "plain_kernels.hpp"
#include "support/harness.hpp"

#include <cstddef>
#include <tuple>

namespace cannpp::test {

using Backends = std::tuple<plain::Plain>;

template <>
struct Traits<plain::Plain> {
  static constexpr bool exact = true;          // The error bounds, exact zeros and identical bits bind it.
  static constexpr std::size_t thinning = 97;  // Sweeps take every 97th case.
  struct Variant {};                           // It has one way to run operators.
};

}  // namespace cannpp::test
