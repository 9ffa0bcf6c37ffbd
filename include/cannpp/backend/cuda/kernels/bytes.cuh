#pragma once

#include <cannpp/backend/cuda/kernels/indexing.cuh>
#include <cannpp/backend/cuda/kernels/pack.cuh>
#include <cannpp/core/backend.hpp>

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

using BytePack = Pack<std::uint8_t>;

/// Gives `count` of the bytes to write, from `offset` on.
template <class Source>
concept ByteSource = requires(const Source& source, std::size_t offset, unsigned count) {
  { source.read(offset, count) } -> std::same_as<BytePack>;
};

/// What a fill writes.
struct RepeatedBytes {
  Divisor period;
  /// The element over and over, so a pack may start anywhere in it.
  std::uint8_t bytes[max_fill_size + pack_bytes];

  __device__ BytePack read(std::size_t offset, unsigned /*count*/) const {
    const std::size_t phase = period.divide(offset).remainder;
    BytePack pack{};
    for (unsigned item = 0; item < BytePack::size; ++item) pack.put(item, bytes[phase + item]);
    return pack;
  }
};

/// What a copy writes.
struct CopiedBytes {
  const std::uint8_t* data;

  __device__ BytePack read(std::size_t offset, unsigned count) const {
    return BytePack::load_some(data + offset, count);
  }
};

template <ByteSource Source>
struct BytesProblem {
  Source source;
  std::uint8_t* target;
  std::size_t size;
  std::size_t lead;  ///< How far `target` is past an aligned address. The first pack is shorter by that much.
};

/// A unit is one pack for each thread.
template <ByteSource Source>
__global__ void bytes_kernel(const __grid_constant__ BytesProblem<Source> problem, Share share) {
  for (std::size_t unit = share.begin(); unit < share.end(); ++unit) {
    const std::size_t end = (unit * blockDim.x + threadIdx.x + 1) * pack_bytes - problem.lead;
    const std::size_t begin = end < pack_bytes ? 0 : end - pack_bytes;
    const unsigned count = remaining(problem.size, begin, static_cast<unsigned>(end - begin));
    if (count > 0) problem.source.read(begin, count).store_some(problem.target + begin, count);
  }
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
