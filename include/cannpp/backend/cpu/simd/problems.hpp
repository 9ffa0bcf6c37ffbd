#pragma once

#include <cannpp/backend/cpu/job.hpp>
#include <cannpp/backend/cpu/simd/softmax_feed.hpp>
#include <cannpp/core/walk.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <limits>

// What a plan tells its vector code. These are plain values, which a stream copies into its queue.
namespace cannpp::inline CANNPP_ABI::cpu::detail {

using cannpp::detail::Walk;

/// Floats in the widest vector. Scratch rows are padded to a multiple of it.
inline constexpr std::size_t max_lanes = 16;

/// Rows that are worked on side by side.
inline constexpr std::size_t group = 4;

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

  /// Wider rows go through all stages at once, which keeps memory busy. That pays sooner with more bytes.
  static constexpr std::size_t widest_narrow_row = sizeof(T) == 2 ? 1024 : 192;

  /// The most vectors in a narrow row. Their plain fp32 sum takes up to 3.8e-6 of the error bound.
  static constexpr std::size_t most_narrow_vectors = 64;

  static constexpr std::size_t most_batch_rows = 32;

  /// How many rows fill a buffer.
  static constexpr std::size_t rows_per_tile(std::size_t width) noexcept {
    return std::clamp<std::size_t>(tile / round_up(width, max_lanes), 1, most_batch_rows);
  }

  struct Bias {
    const T* data;  ///< Null if there is none.
    bool repeated;  ///< One element serves the whole row. True if there is none.
    bool large;     ///< Its rows may not stay in the caches, and are prefetched.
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

  /// How many rows go through a stage before the next stage starts.
  std::size_t batch_rows = rows_per_tile(width);

  // A long row is cut into segments, and a wave of rows is under way at once. Otherwise a unit is one row.
  std::size_t segment_width = 0;
  std::size_t wave_rows = 0;

  /// What normalises a row with that sum.
  [[nodiscard]] float scale_for(std::floating_point auto sum) const noexcept {
    return sum == 0 ? masked_scale : static_cast<float>(1 / sum);
  }
};

/// A unit is `block_rows` rows of one head.
template <class T>
struct SoftmaxGradProblem {
  static constexpr std::size_t block_rows = 8;

  /// Terms per plain fp32 sum. One long sum over D could lose more than the error bound allows.
  static constexpr std::size_t depth_block = 64;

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
  [[nodiscard]] std::size_t padded_depth() const noexcept { return round_up(depth, depth_block); }

  /// The values are transposed in strips of at most so many keys.
  static constexpr std::size_t widest_strip = 2 * max_lanes;

  /// One block's grad_output, and one head's values transposed. The last strip is given its whole width, and
  /// room for a square that overhangs its depth.
  [[nodiscard]] std::size_t operand_floats() const noexcept {
    return block_rows * padded_depth() + padded_keys() * depth + widest_strip * (depth + max_lanes);
  }

  [[nodiscard]] std::size_t g_floats() const noexcept { return block_rows * padded_keys(); }

  /// A thread's scratch: two blocks' g, then the operands.
  [[nodiscard]] std::size_t scratch_floats() const noexcept { return 2 * g_floats() + operand_floats(); }
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
