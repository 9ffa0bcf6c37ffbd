#pragma once

// All that the kernels need of the hardware, beyond `threadIdx` and its kin and the two barriers. The tests
// put a stand-in in the place of this one file, and so run the kernels' own source on the host.

#include <cannpp/core/half.hpp>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <cub/warp/warp_reduce.cuh>

#include <concepts>
#include <cstdint>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

/// The block's dynamic shared memory.
__device__ inline uint4* shared_memory() {
  extern __shared__ uint4 cannpp_shared_memory[];
  return cannpp_shared_memory;
}

/// One access to global memory, at an address that is a multiple of 16.
__device__ inline uint4 load_16_bytes(const void* from) { return *static_cast<const uint4*>(from); }

/// The same. nvcc splits a plain assignment into four stores.
__device__ inline void store_16_bytes(void* to, uint4 bytes) {
  asm volatile("st.global.v4.b32 [%0], {%1,%2,%3,%4};"
               :
               : "l"(__cvta_generic_to_global(to)), "r"(bytes.x), "r"(bytes.y), "r"(bytes.z), "r"(bytes.w)
               : "memory");
}

// Written in PTX, so that the compiler neither fuses them nor, under --use_fast_math, flushes subnormals.

__device__ inline float negate(float a) {
  float negative;
  asm("neg.f32 %0, %1;" : "=f"(negative) : "f"(a));
  return negative;
}

__device__ inline float add(float a, float b) {
  float sum;
  asm("add.rn.f32 %0, %1, %2;" : "=f"(sum) : "f"(a), "f"(b));
  return sum;
}

__device__ inline float multiply(float a, float b) {
  float product;
  asm("mul.rn.f32 %0, %1, %2;" : "=f"(product) : "f"(a), "f"(b));
  return product;
}

__device__ inline float multiply_add(float a, float b, float c) {
  float sum;
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(sum) : "f"(a), "f"(b), "f"(c));
  return sum;
}

/// Within 2 ulp, and 0 where the result would be subnormal.
__device__ inline float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

/// The float16 in the low half of `bits`.
__device__ inline float widen_float16(std::uint32_t bits) {
  return __half2float(__ushort_as_half(static_cast<std::uint16_t>(bits)));
}

/// Two values of type T, each rounded to nearest even.
template <class T>
  requires(sizeof(T) == 2)
__device__ std::uint32_t narrow_pair(float low, float high) {
  const auto join = [](auto pair) { return pair.x | std::uint32_t{pair.y} << 16; };
  if constexpr (std::same_as<T, float16>) {
    return join(static_cast<__half2_raw>(__floats2half2_rn(low, high)));
  } else {
    return join(static_cast<__nv_bfloat162_raw>(__floats2bfloat162_rn(low, high)));
  }
}

/// Gives every lane the reduction over its group, where the warp is cut into groups of `lanes`, a power of
/// two. The order of the operations is the same in every group. The whole warp must call it.
template <std::invocable<float, float> Combine>
__device__ float reduce_lanes(float value, unsigned lanes, Combine combine) {
  using Reduce = cub::WarpReduce<float>;
  __shared__ typename Reduce::TempStorage unused;  // A whole warp reduces with shuffles.
  const unsigned lane = (threadIdx.y * blockDim.x + threadIdx.x) % 32;
  const unsigned head = lane & ~(lanes - 1);
  const float result = Reduce{unused}.HeadSegmentedReduce(value, lane == head, combine);
  return __shfl_sync(~0U, result, static_cast<int>(head));
}

/// c += a·b on the tensor cores, for a of 16 × 16 and b of 16 × 8 values of T. The whole warp must call it.
///
/// With g = lane / 4 and t = lane % 4, and each word holding two neighbours along k, a lane has
///   a: (g, 2t), (g + 8, 2t), (g, 2t + 8), (g + 8, 2t + 8)
///   b: (2t, g), (2t + 8, g)
///   c: (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
template <class T>
  requires(sizeof(T) == 2)
__device__ void multiply_matrices(const std::uint32_t (&a)[4], const std::uint32_t (&b)[2], float (&c)[4]) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  static_assert(sizeof(T) == 0, "the 16-bit FusedSoftmaxGrad needs -arch=sm_80 or newer");
#endif
  if constexpr (std::same_as<T, float16>) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  } else {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
