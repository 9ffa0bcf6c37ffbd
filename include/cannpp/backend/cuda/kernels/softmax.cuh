#pragma once

// A team of threads keeps a row's logits in registers, so memory is read once and written once. A row too
// wide for one block is cut into pieces and takes three launches: measure, combine and finish.

#include <cannpp/backend/cuda/kernels/indexing.cuh>
#include <cannpp/backend/cuda/kernels/intrinsics.cuh>
#include <cannpp/backend/cuda/kernels/pack.cuh>
#include <cannpp/backend/cuda/kernels/reduce.cuh>
#include <cannpp/core/element.hpp>

#include <cuda_runtime.h>

#include <cstddef>
#include <numbers>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

template <Real T>
inline constexpr unsigned logits_per_thread = 4 * Pack<T>::size;

inline constexpr unsigned widest_whole_row = 16384;

enum class SoftmaxStage { whole, measure, finish };

/// Of some logits: the largest, and the sum of exp(logit − largest).
struct Mass {
  float max;
  float sum;
};

template <Real T>
struct SoftmaxProblem {
  struct Bias {
    const T* data;  ///< Null if there is none.
    unsigned step;  ///< Along a row: 1, or 0 to repeat one element.
  };

  Indexer<4> rows;  ///< x, the two biases, y.
  const T* x;
  Bias bias1;
  Bias bias2;
  T* y;
  std::size_t width;
  std::size_t pieces;
  std::size_t pieces_per_row;
  Divisor row_of_piece;
  float masked_scale;  ///< Stands in for 1 / 0 on a row of −inf.
  SoftmaxStage stage = SoftmaxStage::whole;
  Mass* piece_masses = nullptr;
  Mass* row_masses = nullptr;
};

/// exp(logit − max), and 0 if both are −inf. The three roundings before the power cost less than 6e-6 of any
/// result above 1e-25, which with the sum's error stays within the operator's bound.
__device__ inline float weight(float logit, float max) {
  constexpr float log2_e = std::numbers::log2e_v<float>;
  return power_of_two(multiply(add(logit, max == Max::identity ? 0 : -max), log2_e));
}

/// One thread's part of a piece of a row.
template <Real T, bool Whole>
class Logits {
 public:
  /// A team with no piece left has no columns, but still takes part in its warp's reductions.
  __device__ Logits(const SoftmaxProblem<T>& problem, Division place, bool exists)
      : ragged_{!Whole && problem.width % items != 0} {
    const unsigned capacity = blockDim.x * logits_per_thread<T>;
    const std::size_t start = place.remainder * capacity;
    const Offsets<4> row = problem.rows(exists ? place.quotient : 0);
    width_ = exists ? remaining(problem.width, start, capacity) : 0;
    y_ = problem.y + row.of[3] + start;

    // All of x is asked for first, since it has the farthest to come: the biases tend to be in a cache.
    Pack<T> x[packs];
#pragma unroll
    for (unsigned pack = 0; pack < packs; ++pack) {
      x[pack] = Pack<T>::template load<Whole>(problem.x + row.of[0] + start, columns(pack));
    }
#pragma unroll
    for (unsigned pack = 0; pack < packs; ++pack) {
      const Columns at = columns(pack);
      const Pack<T> bias1 = load_bias(problem.bias1, row.of[1], start, at);
      const Pack<T> bias2 = load_bias(problem.bias2, row.of[2], start, at);
      for (unsigned item = 0; item < items; ++item) {
        const float logit = add(add(x[pack][item], bias1[item]), bias2[item]);
        values_[pack][item] = at.has(Whole ? 0 : item) ? logit : Max::identity;
      }
    }
  }

  __device__ float max() const { return fold(Max{}); }
  __device__ float sum() const { return fold(Sum{}); }

  __device__ void exponentiate(float max) {
    for (auto& pack : values_) {
      for (float& value : pack) value = weight(value, max);
    }
  }

  __device__ void store_scaled(float scale) {
#pragma unroll
    for (unsigned pack = 0; pack < packs; ++pack) {
      for (float& value : values_[pack]) value = multiply(value, scale);
      Pack<T>::of(values_[pack]).template store<Whole>(y_, columns(pack));
    }
  }

 private:
  static constexpr unsigned items = Pack<T>::size;
  static constexpr unsigned packs = logits_per_thread<T> / items;

  /// Neighbouring threads take neighbouring packs, or neighbouring elements if the width rules out whole
  /// packs. Only the width decides, so the order of the sums is the same at any address.
  __device__ Columns columns(unsigned pack) const {
    const unsigned start = pack * blockDim.x * items;
    if (ragged_) return {start + threadIdx.x, width_, blockDim.x};
    return {start + threadIdx.x * items, width_};
  }

  __device__ static Pack<T> load_bias(const typename SoftmaxProblem<T>::Bias& bias, std::size_t row,
                                      std::size_t start, Columns at) {
    if (bias.data == nullptr) at.end = 0;
    return Pack<T>::template load<Whole>(bias.data + row + start * bias.step, at, bias.step);
  }

  template <Reduction Combine>
  __device__ float fold(Combine combine) const {
    float result = Combine::identity;
    for (const auto& pack : values_) {
      for (const float value : pack) result = combine(result, value);
    }
    return result;
  }

  float values_[packs][items];
  T* y_;
  unsigned width_;
  bool ragged_;
};

/// A unit is one piece for each team. A thread writes only the elements that it has read, so y may be x.
template <Real T, bool Whole>
__global__ void __launch_bounds__(widest_whole_row / logits_per_thread<T>)
    softmax_kernel(const __grid_constant__ SoftmaxProblem<T> problem, Share share) {
  for (std::size_t unit = share.begin(); unit < share.end(); ++unit) {
    const std::size_t piece = unit * blockDim.y + threadIdx.y;
    const Division place = problem.row_of_piece.divide(piece);
    Logits<T, Whole> logits{problem, place, piece < problem.pieces};

    const bool measured = problem.stage == SoftmaxStage::finish;
    const float max = measured ? problem.row_masses[place.quotient].max : reduce_team(logits.max(), Max{});
    logits.exponentiate(max);
    const float sum = measured ? problem.row_masses[place.quotient].sum : reduce_team(logits.sum(), Sum{});

    if (problem.stage != SoftmaxStage::measure) {
      logits.store_scaled(sum == 0 ? problem.masked_scale : __frcp_rn(sum));
    } else if (threadIdx.x == 0) {
      problem.piece_masses[piece] = {max, sum};
    }
  }
}

/// A unit is one row, and the block is one team.
template <Real T>
__global__ void combine_masses_kernel(const __grid_constant__ SoftmaxProblem<T> problem, Share share) {
  for (std::size_t row = share.begin(); row < share.end(); ++row) {
    const Mass* const pieces = problem.piece_masses + row * problem.pieces_per_row;
    float max = Max::identity;
    for (std::size_t piece = threadIdx.x; piece < problem.pieces_per_row; piece += blockDim.x) {
      max = fmaxf(max, pieces[piece].max);
    }
    max = reduce_team(max, Max{});

    double sum = 0;  // A row may have any number of pieces, and a float would drop the small ones.
    for (std::size_t piece = threadIdx.x; piece < problem.pieces_per_row; piece += blockDim.x) {
      sum += multiply(pieces[piece].sum, weight(pieces[piece].max, max));
    }
    const float row_sum = reduce_team(static_cast<float>(sum), Sum{});
    if (threadIdx.x == 0) problem.row_masses[row] = {max, row_sum};
  }
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
