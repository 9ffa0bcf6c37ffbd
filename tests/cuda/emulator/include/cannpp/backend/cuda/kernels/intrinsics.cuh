#pragma once

// Stands in for the library's file of this name, which says what each function does. Where the hardware has
// latitude, the stand-in is the less accurate.

#include <cannpp/core/half.hpp>

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

inline uint4* shared_memory() { return static_cast<uint4*>(emulator::shared_memory()); }

inline uint4 load_16_bytes(const void* from) {
  emulator::note_vector_access(from);
  uint4 bytes;
  std::memcpy(&bytes, from, sizeof(bytes));
  return bytes;
}

inline void store_16_bytes(void* to, uint4 bytes) {
  emulator::note_vector_access(to);
  std::memcpy(to, &bytes, sizeof(bytes));
}

inline float negate(float a) { return -a; }
inline float add(float a, float b) { return a + b; }
inline float multiply(float a, float b) { return a * b; }
inline float multiply_add(float a, float b, float c) { return std::fma(a, b, c); }

/// Drops the last bit.
inline float power_of_two(float exponent) {
  const float power = __uint_as_float(__float_as_uint(std::exp2(exponent)) & ~1U);
  return power < std::numeric_limits<float>::min() ? 0 : power;
}

template <class T>
float widen(std::uint32_t bits) {
  return std::bit_cast<T>(static_cast<std::uint16_t>(bits));
}

inline float widen_float16(std::uint32_t bits) { return widen<float16>(bits); }

template <class T>
std::uint32_t narrow_pair(float low, float high) {
  return std::bit_cast<std::uint32_t>(std::array{T{low}, T{high}});
}

/// Pairs neighbours first, as CUB does.
template <class Combine>
float reduce_lanes(float value, unsigned lanes, Combine combine) {
  emulator::require(std::has_single_bit(lanes) && lanes <= emulator::warp_size,
                    "a group of lanes must divide a warp");
  float partial[emulator::warp_size];
  std::memcpy(partial, emulator::share_with_warp(value) + (emulator::position().lane & ~(lanes - 1)),
              lanes * sizeof(float));
  for (unsigned distance = 1; distance < lanes; distance *= 2) {
    for (unsigned lane = 0; lane < lanes; lane += 2 * distance) {
      partial[lane] = combine(partial[lane], partial[lane + distance]);
    }
  }
  return partial[0];
}

/// Cuts every term, and the sum, to the last place of the largest.
inline float truncated_sum(const std::array<double, 17>& terms) {
  const auto unit_of = [](double value) {
    return std::ldexp(1.0, std::ilogb(std::max(std::abs(value), 1e-300)) - 23);
  };
  double largest = 0;
  double sum = 0;
  for (const double term : terms) {
    largest = std::max(largest, std::abs(term));
    sum += term;
  }
  if (largest == 0 || !std::isfinite(sum)) return static_cast<float>(sum);
  const double unit = unit_of(largest);
  sum = 0;
  for (const double term : terms) sum += std::trunc(term / unit) * unit;
  return static_cast<float>(std::trunc(sum / unit_of(sum)) * unit_of(sum));
}

/// The PTX manual's "Matrix Fragments for mma.m16n8k16 with floating point type", turned round: from an
/// element's place in its matrix to the lane and register that hold it.
template <class T>
void multiply_matrices(const std::uint32_t (&a)[4], const std::uint32_t (&b)[2], float (&c)[4]) {
  struct Fragments {
    float a[8];
    float b[4];
  } own{};
  for (unsigned i = 0; i < 8; ++i) own.a[i] = widen<T>(a[i / 2] >> (i % 2 * 16));
  for (unsigned i = 0; i < 4; ++i) own.b[i] = widen<T>(b[i / 2] >> (i % 2 * 16));
  const Fragments* const lanes = emulator::share_with_warp(own);

  const unsigned lane = emulator::position().lane;
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = lane / 4 + i / 2 * 8;
    const unsigned column = lane % 4 * 2 + i % 2;
    std::array<double, 17> terms{c[i]};
    for (unsigned k = 0; k < 16; ++k) {
      terms[k + 1] = double{lanes[row % 8 * 4 + k % 8 / 2].a[k / 8 * 4 + row / 8 * 2 + k % 2]} *
                     lanes[column * 4 + k % 8 / 2].b[k / 8 * 2 + k % 2];
    }
    c[i] = truncated_sum(terms);
  }
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
