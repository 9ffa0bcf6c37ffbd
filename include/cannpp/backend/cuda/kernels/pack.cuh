#pragma once

// Kernels move and compute in packs of 16 bytes. Where a pack is not aligned it travels element by element,
// into the same registers, so alignment cannot change a result.

#include <cannpp/backend/cuda/kernels/intrinsics.cuh>
#include <cannpp/core/element.hpp>

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

inline constexpr std::size_t pack_bytes = 16;

template <class T>
concept Packable = Real<T> || std::same_as<T, std::uint8_t>;

/// Which elements of a row make up a pack: `first`, `first + stride` and so on, of those before `end`.
struct Columns {
  unsigned first;
  unsigned end;
  unsigned stride = 1;

  __device__ unsigned operator[](unsigned item) const { return first + item * stride; }
  __device__ bool has(unsigned item) const { return (*this)[item] < end; }
};

/// Elements that do not exist read as zero and are not written. `Whole` promises that a pack is aligned, has
/// stride 1, and exists in full or not at all.
template <Packable T>
struct alignas(pack_bytes) Pack {
  static constexpr unsigned size = pack_bytes / sizeof(T);

  std::uint32_t words[4];

  /// With a `step` of 0, every column reads the row's first element.
  template <bool Whole>
  __device__ static Pack load(const T* row, Columns columns, unsigned step = 1) {
    Pack pack{};
    if constexpr (Whole) {
      if (columns.has(0)) pack = from_vector(load_16_bytes(row + columns.first));
    } else {
      for (unsigned item = 0; item < size; ++item) {
        const unsigned column = columns[item] * step;
        if (columns.has(item)) pack.put(item, reinterpret_cast<const Bits*>(row)[column]);
      }
    }
    return pack;
  }

  template <bool Whole>
  __device__ void store(T* row, Columns columns) const {
    if constexpr (Whole) {
      if (columns.has(0)) store_16_bytes(row + columns.first, {words[0], words[1], words[2], words[3]});
    } else {
      for (unsigned item = 0; item < size; ++item) {
        if (columns.has(item)) reinterpret_cast<Bits*>(row)[columns[item]] = static_cast<Bits>(bits(item));
      }
    }
  }

  /// The first `count` elements at `from`, in one access if they allow it.
  __device__ static Pack load_some(const T* from, unsigned count) {
    return is_whole(from, count) ? load<true>(from, {0, size}) : load<false>(from, {0, count});
  }

  __device__ void store_some(T* to, unsigned count) const {
    is_whole(to, count) ? store<true>(to, {0, size}) : store<false>(to, {0, count});
  }

  /// Rounds to nearest even.
  __device__ static Pack of(const float (&values)[size]) {
    Pack pack;
    for (std::size_t word = 0; word < 4; ++word) {
      if constexpr (std::same_as<T, float>) {
        pack.words[word] = __float_as_uint(values[word]);
      } else {
        pack.words[word] = narrow_pair<T>(values[2 * word], values[2 * word + 1]);
      }
    }
    return pack;
  }

  __device__ float operator[](unsigned item) const {
    if constexpr (std::same_as<T, float16>) {
      return widen_float16(bits(item));
    } else {
      return __uint_as_float(bits(item) << (32 - item_bits));  // A bfloat16 is the upper half of a float.
    }
  }

  /// For an element that is still zero.
  __device__ void put(unsigned item, std::uint32_t value) {
    words[item * item_bits / 32] |= value << (item * item_bits % 32);
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t,
                                  std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint8_t>>;
  static constexpr unsigned item_bits = 8 * sizeof(T);

  __device__ static Pack from_vector(uint4 vector) { return {{vector.x, vector.y, vector.z, vector.w}}; }

  __device__ static bool is_whole(const T* address, unsigned count) {
    return count == size && reinterpret_cast<std::uintptr_t>(address) % pack_bytes == 0;
  }

  /// The element in the low bits, with its later neighbours above it.
  __device__ std::uint32_t bits(unsigned item) const {
    return words[item * item_bits / 32] >> (item * item_bits % 32);
  }
};

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
