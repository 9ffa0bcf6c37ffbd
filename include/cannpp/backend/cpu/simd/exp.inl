// The exponential of softmax.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// Replaces each t ≤ 0 by exp(t), within 4e-7. NaN stays NaN.
///
/// Below about −71.7 the result is exactly 0. That is far under the error bound's floor, and keeps the
/// softmax clear of subnormal numbers, which are slow.
template <std::size_t Count>
HWY_INLINE void exponentiate(Vector (&t)[Count]) {
  // t = n·ln 2 + r. Adding 1.5·2²³ rounds to a whole number, and leaves n + 104 in the low bits. Moved into
  // the exponent, they give 2^(n−23), or 0 at the lowest n. The polynomial's coefficients make up for the
  // 2⁻²³.
  const Vector lowest = splat(-72.0F);
  const Vector shifter = splat(0x1.8p23F + 104);
  // A minimax fit of the relative error on ±ln(2)/2, held to exactly 1 at 0.
  constexpr std::size_t degree = 5;
  constexpr float coefficients[degree + 1] = {0.0082902293F, 0.0418983901F, 0.166676401F,
                                              0.499991461F,  0.999999705F,  1.0F};

  Vector shifted[Count];
  Vector p[Count];
  CANNPP_UNROLL
  for (std::size_t k = 0; k < Count; ++k) {
    // Only x86's maximum lets a NaN through, as its second operand.
    t[k] = HWY_ARCH_X86 ? hn::Max(lowest, t[k]) : hn::IfThenElse(hn::Lt(t[k], lowest), lowest, t[k]);
    shifted[k] = in_order(hn::MulAdd(t[k], splat(std::numbers::log2e_v<float>), shifter));
  }
  CANNPP_UNROLL
  for (std::size_t k = 0; k < Count; ++k) {
    const Vector n = hn::Sub(shifted[k], shifter);
#if HWY_NATIVE_FMA
    t[k] = in_order(hn::NegMulAdd(n, splat(std::numbers::ln2_v<float>), t[k]));
#else
    constexpr float ln2_head = 355.0F / 512;  // Short enough that its product with n is exact.
    t[k] = hn::NegMulAdd(n, splat(static_cast<float>(std::numbers::ln2 - ln2_head)),
                         hn::NegMulAdd(n, splat(ln2_head), t[k]));
#endif
    p[k] = splat(coefficients[0] * 0x1p23F);
  }
  CANNPP_UNROLL
  for (std::size_t term = 1; term <= degree; ++term) {
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Count; ++k)
      p[k] = in_order(hn::MulAdd(p[k], t[k], splat(coefficients[term] * 0x1p23F)));
  }
  CANNPP_UNROLL
  for (std::size_t k = 0; k < Count; ++k) {
    const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>{}, shifted[k]));
    t[k] = in_order(hn::Mul(p[k], hn::BitCast(Floats{}, power)));
  }
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
