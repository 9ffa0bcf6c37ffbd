#pragma once

// A block takes a strip of 16 queries, and its warps lie side by side along the keys, each with a tile of g
// in registers. If they span the row, memory is read once and written once. A wider row takes several chunks,
// and all but the last are computed twice: for the row's mean, then for the result. g never goes to memory.

#include <cannpp/backend/cuda/kernels/indexing.cuh>
#include <cannpp/backend/cuda/kernels/intrinsics.cuh>
#include <cannpp/backend/cuda/kernels/pack.cuh>
#include <cannpp/backend/cuda/kernels/reduce.cuh>
#include <cannpp/backend/cuda/kernels/tile_product.cuh>
#include <cannpp/core/element.hpp>

#include <cuda_runtime.h>

#include <cstddef>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

inline constexpr unsigned max_strip_warps = 8;

/// The last two axes of a tensor.
template <Element T>
struct Matrices {
  T* data;
  std::size_t row_stride;

  template <bool Whole>
  __device__ Window<T, Whole> rows(std::size_t head_offset, std::size_t first, unsigned count) const {
    return {data + head_offset + first * row_stride, row_stride, count, 0};
  }
};

template <Real T>
struct SoftmaxGradProblem {
  Indexer<4> heads;  ///< probs, grad_output, values, out.
  Matrices<const T> probs;
  Matrices<const T> grad_output;
  Matrices<const T> values;
  Matrices<T> out;
  std::size_t queries;
  std::size_t keys;
  std::size_t depth;
  std::size_t chunks;
  Divisor head_of_strip;
};

/// One lane's part of a strip, with one chunk of it at hand.
template <Real T, bool Whole>
class Strip {
  using Lane = Tile<T>;

 public:
  __device__ Strip(const SoftmaxGradProblem<T>& problem, Division place)
      : problem_{problem},
        head_{problem.heads(place.quotient)},
        first_query_{place.remainder * tile_queries},
        queries_{remaining(problem.queries, first_query_, tile_queries)} {}

  __device__ void load_chunk(std::size_t chunk) {
    first_key_ = (chunk * blockDim.y + threadIdx.y) * tile_keys;
    const unsigned keys = remaining(problem_.keys, first_key_, tile_keys);
    // The 16-bit product leaves registers enough to have the probabilities on their way meanwhile.
    if constexpr (sizeof(T) == 2) load_probs();
    g_ = multiply_tile(strip_of(problem_.grad_output, head_.of[1]),
                       problem_.values.template rows<Whole>(head_.of[2], first_key_, keys), problem_.depth);
    if constexpr (sizeof(T) != 2) load_probs();
  }

  __device__ void add_to_means() {
#pragma unroll
    for (unsigned row = 0; row < Lane::rows; ++row) {
      float sum = 0;
      for (unsigned pack = 0; pack < Lane::packs; ++pack) {
        for (unsigned item = 0; item < Lane::items; ++item) {
          sum = multiply_add(probs_[row][pack][item], g_.values[row][pack][item], sum);
        }
      }
      means_[row] += sum;
    }
  }

  /// Turns each lane's part of the means into the whole. The whole block must call it.
  __device__ void complete_means() {
    __shared__ float of_warp[max_strip_warps][tile_queries];
#pragma unroll
    for (unsigned row = 0; row < Lane::rows; ++row) {
      const float sum = reduce_lanes(static_cast<float>(means_[row]), Lane::lanes_per_row, Sum{});
      if (Lane::member() == 0) of_warp[threadIdx.y][Lane::group() + Lane::query(row)] = sum;
    }
    __syncthreads();
#pragma unroll
    for (unsigned row = 0; row < Lane::rows; ++row) {
      float sum = 0;
      for (unsigned warp = 0; warp < max_strip_warps; ++warp) {
        if (warp < blockDim.y) sum = add(sum, of_warp[warp][Lane::group() + Lane::query(row)]);
      }
      means_[row] = sum;
    }
    __syncthreads();
  }

  __device__ void store_chunk() const {
    const auto out = own_part(problem_.out, head_.of[3]);
#pragma unroll
    for (unsigned row = 0; row < Lane::rows; ++row) {
      const auto mean = static_cast<float>(means_[row]);
#pragma unroll
      for (unsigned pack = 0; pack < Lane::packs; ++pack) {
        float results[Lane::items];
        for (unsigned item = 0; item < Lane::items; ++item) {
          results[item] = multiply(probs_[row][pack][item], add(g_.values[row][pack][item], -mean));
        }
        out.store(Lane::query(row), Lane::key(pack), Pack<T>::of(results));
      }
    }
  }

 private:
  template <Element U>
  __device__ Window<U, Whole> strip_of(const Matrices<U>& tensor, std::size_t head_offset) const {
    return tensor.template rows<Whole>(head_offset, first_query_, queries_);
  }

  template <Element U>
  __device__ Window<U, Whole> own_part(const Matrices<U>& tensor, std::size_t head_offset) const {
    return strip_of(tensor, head_offset)
        .slice(first_key_, problem_.keys)
        .from(Lane::group(), Lane::member() * Lane::items);
  }

  __device__ void load_probs() {
    const auto probs = own_part(problem_.probs, head_.of[0]);
#pragma unroll
    for (unsigned row = 0; row < Lane::rows; ++row) {
      for (unsigned pack = 0; pack < Lane::packs; ++pack) {
        probs_[row][pack] = probs.load(Lane::query(row), Lane::key(pack));
      }
    }
  }

  const SoftmaxGradProblem<T>& problem_;
  Offsets<4> head_;
  std::size_t first_query_;
  unsigned queries_;
  std::size_t first_key_ = 0;
  Pack<T> probs_[Lane::rows][Lane::packs];
  Lane g_;
  // A row may have any number of chunks, and a float would drop the small ones.
  double means_[Lane::rows] = {};
};

/// A unit is one strip. A thread writes only the elements that it has read, so out may be probs.
template <Real T, bool Whole>
__global__ void __launch_bounds__(max_strip_warps* warp_lanes, Whole ? 2 : 1)
    softmax_grad_kernel(const __grid_constant__ SoftmaxGradProblem<T> problem, Share share) {
  const std::size_t last = problem.chunks - 1;
  for (std::size_t unit = share.begin(); unit < share.end(); ++unit) {
    Strip<T, Whole> strip{problem, problem.head_of_strip.divide(unit)};
    // There and back again, so that the second visit starts with what the caches saw last.
    for (std::size_t visit = 0; visit <= 2 * last; ++visit) {
      strip.load_chunk(visit <= last ? visit : 2 * last - visit);
      if (visit <= last) strip.add_to_means();
      if (visit == last) strip.complete_means();
      if (visit >= last) strip.store_chunk();
    }
  }
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
