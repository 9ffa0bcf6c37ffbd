#pragma once

// Compiles the vector code once per instruction set, and picks one at run time.

#if defined(__CUDACC__)
#error "<cannpp/cpu.hpp> cannot be compiled by nvcc, which rejects Highway. Use it from a .cpp file."
#endif
#if defined(__FAST_MATH__)
#error "<cannpp/cpu.hpp> cannot be compiled with -ffast-math or -Ofast: masks and NaN rows need IEEE rules."
#elif defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "<cannpp/cpu.hpp> cannot be compiled with -ffinite-math-only: masks and NaN rows need IEEE rules."
#elif defined(__ASSOCIATIVE_MATH__)
#error "<cannpp/cpu.hpp> cannot be compiled with -fassociative-math or -funsafe-math-optimizations."
#endif
#if defined(HIGHWAY_HWY_DETECT_TARGETS_H_)
#error \
    "<cannpp/cpu.hpp> cannot follow Highway's headers in one file, since it chooses Highway's targets itself."
#endif

#include <cannpp/backend/cpu/instruction_set.hpp>
#include <cannpp/backend/cpu/job.hpp>
#include <cannpp/backend/cpu/simd/problems.hpp>
#include <cannpp/core/half.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

// Nothing to link.
#ifndef HWY_HEADER_ONLY
#define HWY_HEADER_ONLY
#endif
#ifndef HWY_IS_DEBUG_BUILD
#define HWY_IS_DEBUG_BUILD 0
#endif

// The same targets whatever -march says.
#undef HWY_DISABLED_TARGETS
#if defined(__x86_64__)
#undef HWY_COMPILE_ALL_ATTAINABLE
#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_ZEN4))
#elif defined(__aarch64__)
#define HWY_DISABLED_TARGETS (~HWY_NEON_WITHOUT_AES)
#else
#error "<cannpp/cpu.hpp> has kernels for x86-64 and AArch64 only."
#endif

#include <hwy/base.h>
static_assert(HWY_MAJOR * 100 + HWY_MINOR >= 102, "cannpp needs Highway 1.2 or newer");

// GCC at -O2 would leave short loops rolled, and their arrays of vectors in memory.
#define CANNPP_UNROLL _Pragma("GCC unroll 24")

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cannpp/backend/cpu/simd/target.inl"
#include <hwy/foreach_target.h>
// The loop above leaves out the lowest target.
#include HWY_TARGET_INCLUDE
#undef HWY_TARGET_INCLUDE
#undef CANNPP_UNROLL

namespace cannpp::inline CANNPP_ABI::cpu::detail {

/// Calls `pick` with the tag of one instruction set's code for elements of type T.
template <class T, class Pick>
auto with_target([[maybe_unused]] InstructionSet set, const Pick& pick) noexcept {
#if defined(__x86_64__)
#if HWY_TARGETS & HWY_AVX3_ZEN4
  if constexpr (std::same_as<T, bfloat16>) {
    if (set == InstructionSet::avx512_bf16) return pick(N_AVX3_ZEN4::Target{});
  }
#endif
  if (set == InstructionSet::avx512 || set == InstructionSet::avx512_bf16) return pick(N_AVX3::Target{});
  if (set == InstructionSet::avx2) return pick(N_AVX2::Target{});
  return pick(N_SSE2::Target{});
#else
  return pick(N_NEON_WITHOUT_AES::Target{});
#endif
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
