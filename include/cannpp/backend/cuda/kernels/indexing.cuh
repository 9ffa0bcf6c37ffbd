#pragma once

// How a thread finds its elements. All positions have 64 bits.

#include <cannpp/core/shape.hpp>
#include <cannpp/core/walk.hpp>

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

using cannpp::detail::Walk;

inline constexpr unsigned warp_lanes = 32;

/// How many of `size` items lie at `from` or later, but no more than `most`.
__device__ inline unsigned remaining(std::size_t size, std::size_t from, unsigned most) {
  if (from >= size) return 0;
  return size - from < most ? static_cast<unsigned>(size - from) : most;
}

/// The stretch of a kernel's units of work that falls to the calling block. No result depends on it.
struct Share {
  std::size_t units;
  std::size_t per_block;

  __device__ std::size_t begin() const { return blockIdx.x * per_block; }
  __device__ std::size_t end() const { return begin() + per_block < units ? begin() + per_block : units; }
};

struct Division {
  std::size_t quotient;
  std::size_t remainder;
};

/// Divides by multiplying, since a GPU has no instruction for it (Granlund and Montgomery, "Division by
/// invariant integers using multiplication"). Exact for numbers below 2^63.
class Divisor {
 public:
  Divisor() = default;

  explicit Divisor(std::size_t divisor) noexcept
      : divisor_{divisor}, shift_{static_cast<unsigned>(std::bit_width(divisor - 1))} {
    const __uint128_t excess = (std::uint64_t{1} << shift_) - divisor;
    multiplier_ = static_cast<std::uint64_t>((excess << 64) / divisor) + 1;
  }

  __device__ Division divide(std::size_t number) const {
    const std::size_t quotient = (__umul64hi(number, multiplier_) + number) >> shift_;
    return {quotient, number - quotient * divisor_};
  }

 private:
  std::size_t divisor_ = 1;
  std::uint64_t multiplier_ = 1;
  unsigned shift_ = 0;
};

/// In elements, from the start of each of N tensors.
template <std::size_t N>
struct Offsets {
  std::size_t of[N];
};

/// Turns a position along the axes of a Walk into an offset for each tensor.
template <std::size_t N>
class Indexer {
 public:
  explicit Indexer(std::span<const typename Walk<N>::Axis> axes) noexcept {
    for (const auto& axis : axes) {
      axes_[rank_].extent = Divisor{axis.extent};
      std::ranges::copy(axis.steps, axes_[rank_++].steps);
    }
  }

  __device__ Offsets<N> operator()(std::size_t position) const {
    Offsets<N> offsets{};
#pragma unroll 1
    for (unsigned axis = 0; axis < rank_; ++axis) {
      const Division split = axes_[axis].extent.divide(position);
      for (std::size_t k = 0; k < N; ++k) offsets.of[k] += split.remainder * axes_[axis].steps[k];
      position = split.quotient;
    }
    return offsets;
  }

 private:
  struct Axis {
    Divisor extent;
    std::size_t steps[N];
  };

  unsigned rank_ = 0;
  Axis axes_[max_rank]{};
};

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
