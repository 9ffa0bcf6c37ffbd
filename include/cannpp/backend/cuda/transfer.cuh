#pragma once

#include <cannpp/backend/cuda/kernels/bytes.cuh>
#include <cannpp/backend/cuda/launch.cuh>
#include <cannpp/backend/cuda/preload.cuh>
#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/core/backend.hpp>

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

/// Asynchronous. Pinned memory has the same address on the device, so `dst` may be in either space.
template <ByteSource Source>
void write_bytes(cudaStream_t stream, const Source& source, const MemoryRegion& dst) {
  constexpr unsigned threads = 256;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(dst.data) % pack_bytes;
  preloaded<bytes_kernel<Source>>()(stream, Grid{divide_up(lead + dst.bytes, threads * pack_bytes), threads},
                                    {source, static_cast<std::uint8_t*>(dst.data), dst.bytes, lead});
}

inline void fill(cudaStream_t stream, const MemoryRegion& dst, std::span<const std::byte> element) {
  RepeatedBytes source{Divisor{element.size()}, {}};
  for (std::size_t index = 0; index < sizeof(source.bytes); ++index) {
    source.bytes[index] = std::to_integer<std::uint8_t>(element[index % element.size()]);
  }
  write_bytes(stream, source, dst);
}

inline void copy(cudaStream_t stream, const MemoryRegion& src, const MemoryRegion& dst) {
  if (src.space == MemorySpace::pinned_host && dst.space == MemorySpace::pinned_host) {
    // Between two host addresses, cudaMemcpyAsync is synchronous.
    return write_bytes(stream, CopiedBytes{static_cast<const std::uint8_t*>(src.data)}, dst);
  }
  if (src.device != dst.device) {
    return check(cudaMemcpyPeerAsync(dst.data, dst.device, src.data, src.device, dst.bytes, stream),
                 "cudaMemcpyPeerAsync");
  }
  if (src.space == MemorySpace::pageable_host || dst.space == MemorySpace::pageable_host) {
    // CUDA may read pageable memory during the call, when an earlier host function has yet to write it.
    check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  }
  check(cudaMemcpyAsync(dst.data, src.data, dst.bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
