#pragma once

#include <cannpp/backend/cpu/job.hpp>
#include <cannpp/core/walk.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>

// What a plan tells its vector code. These are plain values, which a stream copies into its queue.
namespace cannpp::inline CANNPP_ABI::cpu::detail {

using cannpp::detail::Walk;

/// Floats in the widest vector. Scratch rows are padded to a multiple of it.
inline constexpr std::size_t max_lanes = 16;

/// A unit is one position of `walk`.
template <std::size_t Inputs, std::size_t Outputs>
struct ComplexProblem {
  Walk<Inputs + Outputs> walk;
  std::array<const float*, Inputs> inputs;
  std::array<float*, Outputs> outputs;
  bool conjugate_v;
  bool bypass_cache;
};

template <class T>
struct SoftmaxProblem {
  /// Floats of logits that a thread keeps per buffer on its stack, and so in the first cache.
  static constexpr std::size_t tile = 2048;

  /// The size of each of a thread's two buffers, with room for a load that starts at the last element.
  static constexpr std::size_t buffer_floats(std::size_t width) noexcept {
    return round_up(std::max(width, tile), max_lanes) + max_lanes;
  }

  /// How many rows go through a stage together, so that they share the cost of its reduction.
  static constexpr std::size_t batch_rows(std::size_t width) noexcept {
    return width <= tile / max_lanes ? max_lanes
                                     : std::max<std::size_t>(tile / round_up(width, max_lanes), 1);
  }

  struct Bias {
    const T* data;  ///< Null if there is none.
    bool repeated;  ///< One element serves the whole row. True if there is none.
  };

  /// What a stretch of a long row adds to its normalisation.
  struct Partial {
    double sum = 0;  ///< Of exp(logit − max).
    float max = std::numeric_limits<float>::lowest();
  };

  Walk<4> rows;  ///< x, the two biases, y.
  const T* x;
  std::array<Bias, 2> biases;
  T* y;
  std::size_t row_count;
  std::size_t width;
  float masked_scale;  ///< Stands in for 1/sum in a row of all −inf.
  bool bypass_cache;

  // A long row is cut into segments, and a wave of rows is under way at once. Otherwise a unit is one row.
  std::size_t segment_width = 0;
  std::size_t wave_rows = 0;
};

/// A unit is `block_rows` rows of one head.
template <class T>
struct SoftmaxGradProblem {
  static constexpr std::size_t block_rows = 16;

  Walk<4> heads;  ///< probs, grad_output, values, out.
  std::array<std::size_t, 4> row_strides;
  const T* probs;
  const T* grad_output;
  const T* values;
  T* out;
  std::size_t queries;
  std::size_t keys;
  std::size_t depth;
  bool bypass_cache;

  [[nodiscard]] std::size_t blocks_per_head() const noexcept { return divide_up(queries, block_rows); }
  [[nodiscard]] std::size_t padded_keys() const noexcept { return round_up(keys, max_lanes); }
  [[nodiscard]] std::size_t padded_depth() const noexcept { return round_up(depth, max_lanes); }

  /// One more line, so that the rows of g fall into different sets of the cache.
  [[nodiscard]] std::size_t g_pitch() const noexcept { return padded_keys() + max_lanes; }

  /// One block's grad_output, and one head's values transposed.
  [[nodiscard]] std::size_t operand_floats() const noexcept {
    return block_rows * padded_depth() + padded_keys() * depth;
  }

  /// A thread's scratch: the operands, then one block's g.
  [[nodiscard]] std::size_t scratch_floats() const noexcept {
    return operand_floats() + block_rows * g_pitch();
  }
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
