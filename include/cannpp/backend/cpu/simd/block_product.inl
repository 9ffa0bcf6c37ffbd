// g = grad_output·valuesᵀ for a block of rows.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// Two stretches of memory that are needed soon. They are prefetched a little per step of the product, since
/// a burst would stall the multipliers.
struct Wanted {
  std::uintptr_t first;
  std::uintptr_t to_second;
  std::size_t step;

  HWY_INLINE void fetch_some() {
    prefetch(first);
    prefetch(first + to_second);
    first += step;
  }
};

template <class T>
class BlockProduct {
 public:
  using Problem = SoftmaxGradProblem<T>;
  static constexpr std::size_t block_rows = Problem::block_rows;

  /// g is laid out as [vector of keys][row], so that a tile's addresses are constants.
  static constexpr std::size_t place(std::size_t row, std::size_t first_key) {
    return first_key * block_rows + row * lanes;
  }

  /// `scratch` has `problem.operand_floats()`.
  HWY_INLINE BlockProduct(const Problem& problem, float* scratch)
      : problem_{problem}, operands_{problem, scratch} {
    constexpr std::size_t stays_cached = 256 << 10;
    const std::size_t bytes = problem.keys * problem.depth * sizeof(T);
    if (problem.heads.axes()[0].extent > 1 && bytes <= stays_cached)
      values_step_ = divide_up(bytes, problem.blocks_per_head());
  }

  /// About how often `Wanted` moves on during one block.
  [[nodiscard]] HWY_INLINE std::size_t steps() const {
    return std::max<std::size_t>(
        divide_up(problem_.keys, 3 * lanes) * operands_.words * (block_rows / tile_rows), 1);
  }

  /// Starts a block.
  HWY_INLINE void take(const T* grad_output, std::size_t rows, const T* values) {
    if (std::exchange(values_, values) != values) {
      operands_.pack_right(values);
      next_values_ = address_of(values, problem_.heads.steps()[2]);
    }
    operands_.pack_left(grad_output, rows);
    grad_output_ = grad_output;
    rows_ = rows;
  }

  /// Computes the strip of `g` that starts at `key`, and returns where the next one starts.
  HWY_INLINE std::size_t multiply(std::size_t key, float* g, Wanted& wanted) const {
    const std::size_t vectors = operands_.strip_vectors(key);
    for (std::size_t row = 0; row < rows_; row += tile_rows) {
      if (vectors == 3) tile<3>(row, key, g + place(row, key), wanted);
      if (vectors == 2) tile<2>(row, key, g + place(row, key), wanted);
      if (vectors == 1) tile<1>(row, key, g + place(row, key), wanted);
    }
    return key + vectors * lanes;
  }

  /// Ends a block, and prefetches its share of the next head's values.
  HWY_INLINE void complete(float* g) {
    for (std::size_t at = 0; at < values_step_; at += cache_line) prefetch<Cache::second>(next_values_ + at);
    next_values_ += values_step_;
    if constexpr (paired) {
      if (HWY_UNLIKELY(operands_.has_subnormal())) add_flushed_terms(g);
    }
  }

 private:
  static constexpr bool paired = PackedOperands<T>::paired;
  static constexpr std::size_t block_words = PackedOperands<T>::block_words;

  /// The sums of a tile take three quarters of the registers.
  static constexpr std::size_t tile_rows = HWY_ARCH_X86 && lanes < 16 ? 4 : 8;

  static HWY_INLINE void add_product(Vector a, Vector b, Vector& sum) {
    if constexpr (paired) {
      const hn::Repartition<hwy::bfloat16_t, Floats> pairs;
      Vector unused = splat(0);  // The instruction needs only one sum.
      sum =
          hn::ReorderWidenMulAccumulate(Floats{}, hn::BitCast(pairs, a), hn::BitCast(pairs, b), sum, unused);
    } else {
      sum = hn::MulAdd(a, b, sum);
    }
  }

  template <std::size_t Vectors>
  HWY_INLINE void tile(std::size_t row, std::size_t key, float* g, Wanted& wanted) const {
    constexpr std::size_t count = tile_rows * Vectors;
    const auto at = [g](std::size_t k) { return g + place(k / Vectors, k % Vectors * lanes); };
    const std::size_t words = operands_.words;
    const float* right = operands_.right + key * words;
    std::size_t first = 0;
    do {
      Vector sums[count];
      CANNPP_UNROLL
      for (Vector& sum : sums) sum = splat(0);
      const float* left = operands_.left + first * block_rows + row * block_words;
      for (const float* const end = left + std::min(block_words, words - first); left != end; ++left) {
        wanted.fetch_some();
        Vector columns[Vectors];
        CANNPP_UNROLL
        for (Vector& column : columns) column = load(std::exchange(right, right + lanes));
        CANNPP_UNROLL
        for (std::size_t k = 0; k < count; ++k)
          add_product(splat(left[k / Vectors * block_words]), columns[k % Vectors], sums[k]);
      }
      if (first > 0) {
        CANNPP_UNROLL
        for (std::size_t k = 0; k < count; ++k) sums[k] = hn::Add(load(at(k)), sums[k]);
      }
      CANNPP_UNROLL
      for (std::size_t k = 0; k < count; ++k) store(sums[k], at(k));
      first += block_words;
    } while (first < words);
  }

  /// Adds the terms with a subnormal factor.
  HWY_NOINLINE void add_flushed_terms(float* g) const {
    for (std::size_t row = 0; row < block_rows; ++row) {
      for (std::size_t key = 0; key < problem_.keys; ++key) {
        double lost = 0;
        for (std::size_t d = 0; d < problem_.depth; ++d) {
          const float a = grad_output_[std::min(row, rows_ - 1) * problem_.row_strides[1] + d];
          const float b = values_[key * problem_.row_strides[2] + d];
          if (std::fpclassify(a) == FP_SUBNORMAL || std::fpclassify(b) == FP_SUBNORMAL) lost += double{a} * b;
        }
        if (lost != 0) g[place(row, key - key % lanes) + key % lanes] += static_cast<float>(lost);
      }
    }
  }

  const Problem& problem_;
  PackedOperands<T> operands_;
  const T* grad_output_ = nullptr;
  const T* values_ = nullptr;
  std::size_t rows_ = 0;
  std::uintptr_t next_values_ = 0;
  std::size_t values_step_ = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
