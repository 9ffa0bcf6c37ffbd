#pragma once

// What lets an example be written once. It runs on Cpu, unless EXAMPLE_ON_ASCEND or EXAMPLE_ON_CUDA is
// defined. `#include EXAMPLE_HEADER(graph)` then stands for <cannpp/cpu/graph.hpp> or that backend's own.

// clang-format off
#if defined(EXAMPLE_ON_ASCEND)
#include <cannpp/ascend.hpp>
#define EXAMPLE_HEADER(family) <cannpp/ascend/family.hpp>  // NOLINT(bugprone-macro-parentheses)
using B = cannpp::Ascend;
#elif defined(EXAMPLE_ON_CUDA)
#include <cannpp/cuda.cuh>
#define EXAMPLE_HEADER(family) <cannpp/cuda/family.cuh>  // NOLINT(bugprone-macro-parentheses)
using B = cannpp::Cuda;
#else
#include <cannpp/cpu.hpp>
#define EXAMPLE_HEADER(family) <cannpp/cpu/family.hpp>  // NOLINT(bugprone-macro-parentheses)
using B = cannpp::Cpu;
#endif
// clang-format on

#include <cstdlib>
#include <string_view>

/// Prints a claim about the result, and ends the program with a failure if it does not hold.
inline void expect(bool holds, std::string_view claim) {
  fmt::print("{}: {}\n", holds ? "ok" : "WRONG", claim);
  if (!holds) std::exit(EXIT_FAILURE);
}
