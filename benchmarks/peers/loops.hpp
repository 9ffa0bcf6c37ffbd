#pragma once

#include "problems.hpp"

#include <functional>
#include <string_view>

namespace cannpp::bench {

/// Hand-written vector loops on the peers' threads, for one instruction set.
struct Loops {
  std::string_view instruction_set;

  /// `sum` = x + the biases, in one pass: the best that a user of oneDNN could do by hand.
  std::function<void()> (*add_biases)(const Softmax& problem, void* sum, Type sum_type);

  /// g = probs·(g − Σ probs·g) along each row, in fp32.
  std::function<void()> (*softmax_backward)(const Tensor& probs, const Tensor& g);

  /// Ways to move that traffic and compute nothing. The fastest is the limit that memory sets.
  Contenders (*move_only)(const Traffic& traffic);

  /// The peak, from registers alone.
  double (*multiply_adds_per_microsecond)();
};

extern const Loops native_loops;
extern const Loops avx2_loops;  ///< On x86-64 only.

/// Those that `hold_peers_to_avx2` leaves.
const Loops& loops();

}  // namespace cannpp::bench
