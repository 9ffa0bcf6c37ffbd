// What the kernels of FusedBiasSoftmax share.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// Where a row's maximum starts. Being finite, it gives a row of all −inf the sum 0, where one with a NaN has
/// NaN.
inline constexpr float least_max = std::numeric_limits<float>::lowest();

/// One row of x and of each bias.
template <class T>
struct Logits {
  using Bias = typename SoftmaxProblem<T>::Bias;

  const T* x;
  Bias first, second;

  /// The row that is `row` places down the run that starts at `at`.
  static HWY_INLINE Logits of(const SoftmaxProblem<T>& problem, const Walk<4>::Offsets& at, std::size_t row) {
    const Walk<4>::Offsets& steps = problem.rows.steps();
    const auto& [bias1, bias2] = problem.biases;
    return {problem.x + at[0] + row * steps[0],
            {bias1.data + at[1] + row * steps[1], bias1.repeated, bias1.large},
            {bias2.data + at[2] + row * steps[2], bias2.repeated, bias2.large}};
  }

  /// Adds up vectors from `column` on, each `down` and `across` elements from the one before. With a `count`,
  /// it reads so many elements of each, and pads them with −inf.
  template <std::size_t Count>
  HWY_INLINE void sum(Vector (&sums)[Count], const Walk<4>::Offsets& down, std::size_t across,
                      std::size_t column, std::same_as<std::size_t> auto... count) const {
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Count; ++k) sums[k] = load(x + column + k * (down[0] + across), count...);
    const auto add = [&](const T* bias, bool repeated, std::size_t step) CANNPP_LAMBDA {
      if (HWY_UNLIKELY(repeated)) {
        CANNPP_UNROLL
        for (std::size_t k = 0; k < Count; ++k)
          sums[k] = hn::Add(sums[k], hn::BroadcastLane<0>(load(bias + k * step, 1)));
      } else {
        CANNPP_UNROLL
        for (std::size_t k = 0; k < Count; ++k)
          sums[k] = hn::Add(sums[k], load(bias + column + k * (step + across), count...));
      }
    };
    if (first.data != nullptr) {
      add(first.data, first.repeated, down[1]);
      if (second.data != nullptr) add(second.data, second.repeated, down[2]);
    }
    if constexpr (sizeof...(count) > 0) {
      CANNPP_UNROLL
      for (Vector& padded : sums) {
        padded = hn::IfThenElse(hn::FirstN(Floats{}, count...), padded,
                                splat(-std::numeric_limits<float>::infinity()));
      }
    }
  }
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
