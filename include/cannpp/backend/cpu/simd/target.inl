// Included once per instruction set by dispatch.hpp, with HWY_NAMESPACE naming it.

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();

// clang-format off: each file builds on those before it.
#include <cannpp/backend/cpu/simd/vectors.inl>
#include <cannpp/backend/cpu/simd/complex.inl>
#include <cannpp/backend/cpu/simd/exp.inl>
#include <cannpp/backend/cpu/simd/softmax_sweep.inl>
#include <cannpp/backend/cpu/simd/softmax.inl>
#include <cannpp/backend/cpu/simd/block_product.inl>
#include <cannpp/backend/cpu/simd/softmax_grad.inl>
// clang-format on

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// This instruction set's entry points. A file compiles only those that it names.
struct Target {
  template <std::size_t Inputs, std::size_t Outputs>
  static constexpr auto complex = &multiply_complex<Inputs, Outputs>;

  template <class T>
  static constexpr auto softmax = &softmax_rows<T>;

  template <class T>
  static constexpr auto long_softmax = &softmax_long_rows<T>;

  template <class T>
  static constexpr auto softmax_grad = &softmax_grad_blocks<T>;
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();
