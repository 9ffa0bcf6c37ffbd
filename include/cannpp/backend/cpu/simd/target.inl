// Included once per instruction set by dispatch.hpp, with HWY_NAMESPACE naming it.

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();

// A lambda does not inherit the instruction set, and one left out of line would keep its vectors in memory.
#define CANNPP_LAMBDA HWY_ATTR __attribute__((always_inline))

// clang-format off: each file builds on those before it.
#include <cannpp/backend/cpu/simd/vectors.inl>
#include <cannpp/backend/cpu/simd/rows.inl>
#include <cannpp/backend/cpu/simd/complex.inl>
#include <cannpp/backend/cpu/simd/exp.inl>
#include <cannpp/backend/cpu/simd/logits.inl>
#include <cannpp/backend/cpu/simd/softmax_sweep.inl>
#include <cannpp/backend/cpu/simd/softmax.inl>
#include <cannpp/backend/cpu/simd/softmax_narrow.inl>
#include <cannpp/backend/cpu/simd/packed_operands.inl>
#include <cannpp/backend/cpu/simd/block_product.inl>
#include <cannpp/backend/cpu/simd/softmax_grad.inl>
#include <cannpp/backend/cpu/simd/softmax_grad_few.inl>
// clang-format on

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// This instruction set's entry points. A file compiles only those that it names.
struct Target {
  template <std::size_t Inputs, std::size_t Outputs>
  static constexpr auto complex = &multiply_complex<Inputs, Outputs>;

  template <class T>
  static constexpr auto narrow_softmax = &softmax_narrow_rows<T>;

  template <class T>
  static constexpr auto softmax = &softmax_rows<T>;

  template <class T>
  static constexpr auto long_softmax = &softmax_long_rows<T>;

  template <class T>
  static constexpr auto softmax_grad = &softmax_grad_blocks<T>;

  template <class T, std::size_t Rows>
  static constexpr auto few_rows_softmax_grad = &softmax_grad_few_rows<T, Rows>;
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE

#undef CANNPP_LAMBDA

HWY_AFTER_NAMESPACE();
