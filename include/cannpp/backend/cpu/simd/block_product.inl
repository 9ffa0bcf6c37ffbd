// g = grad_output·valuesᵀ for a block of rows.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

template <class T>
class BlockProduct {
 public:
  using Problem = SoftmaxGradProblem<T>;
  static constexpr std::size_t block_rows = Problem::block_rows;

  /// g is laid out as [vector of keys][row], so that a tile's addresses are constants.
  static constexpr std::size_t place(std::size_t row, std::size_t first_key) {
    return first_key * block_rows + row * lanes;
  }

  /// The sums of a tile take at most three quarters of the registers.
  static constexpr std::size_t tile_rows = registers / 4;

  /// `scratch` has `problem.operand_floats()`.
  HWY_INLINE BlockProduct(const Problem& problem, float* scratch)
      : problem_{problem}, operands_{problem, scratch} {}

  /// The interval that spreads `calls` over a block's tiles of full width.
  [[nodiscard]] HWY_INLINE std::size_t interval_for(std::size_t calls) const {
    const std::size_t tiles = divide_up(problem_.keys, lanes) / strip_vectors * (block_rows / tile_rows);
    return std::clamp<std::size_t>(tiles * operands_.words / calls, 1, block_words);
  }

  /// Starts a block, of which the first `Rows` rows will be multiplied.
  template <std::size_t Rows = block_rows>
  HWY_INLINE void take(const T* grad_output, std::size_t rows, const T* values) {
    if (std::exchange(values_, values) != values) operands_.pack_right(values);
    operands_.template pack_left<Rows>(grad_output, rows);
    grad_output_ = grad_output;
    rows_ = rows;
  }

  /// Computes the tile at `row` and `key` into `sums`, and stores it in `g`. Calls `between` before every
  /// `interval` steps.
  template <std::size_t Rows, std::size_t Vectors>
  HWY_INLINE void multiply(std::size_t row, std::size_t key, float* g, Vector (&sums)[Rows][Vectors],
                           std::size_t interval, const std::invocable auto& between) const {
    const auto each = [&](const auto& visit) CANNPP_LAMBDA {
      CANNPP_UNROLL
      for (std::size_t k = 0; k < Rows * Vectors; ++k) visit(k / Vectors, k % Vectors);
    };
    g += place(row, key);
    const float* right = operands_.right + (Vectors == 1 ? operands_.first_word(key) : key * operands_.words);
    const float* left = operands_.left + row * block_words;
    for (std::size_t first = 0;; left += (block_rows - 1) * block_words) {
      each([&](std::size_t r, std::size_t v) CANNPP_LAMBDA { sums[r][v] = splat(0); });
      for (const float* const end = left + std::min(block_words, operands_.words - first); left != end;) {
        between();
        const float* const stop = std::min(left + interval, end);
        do {
          Vector columns[Vectors];
          CANNPP_UNROLL
          for (std::size_t v = 0; v < Vectors; ++v) columns[v] = pinned(load(right + v * lanes));
          CANNPP_UNROLL
          for (std::size_t r = 0; r < Rows; ++r) add_row(splat(left[r * block_words]), columns, sums[r]);
          right += strip_keys;
        } while (++left != stop);
      }
      if (first > 0) {
        each([&](std::size_t r, std::size_t v)
                 CANNPP_LAMBDA { sums[r][v] = hn::Add(load(g + place(r, v * lanes)), sums[r][v]); });
      }
      each([&](std::size_t r, std::size_t v) CANNPP_LAMBDA { store(sums[r][v], g + place(r, v * lanes)); });
      first += block_words;
      if (first >= operands_.words) break;
    }
  }

  template <std::size_t Rows, std::size_t Vectors>
  HWY_INLINE void multiply(std::size_t row, std::size_t key, float* g, Vector (&sums)[Rows][Vectors]) const {
    multiply(row, key, g, sums, block_words, [] {});
  }

  /// All of g for a head of at most `Rows` rows, straight from its values. D is not 0.
  template <std::size_t Rows>
  HWY_INLINE void multiply_few(const T* grad_output, std::size_t rows, const T* values, float* g) {
    values_ = values;  // So that they are not packed.
    take<Rows>(grad_output, rows, values);
    const std::size_t words = operands_.words;
    const float* const all_left = operands_.left;
    Vector sums[Rows];
    CANNPP_UNROLL
    for (Vector& sum : sums) sum = splat(0);
    operands_.for_each_square(
        values, [&](std::size_t key, std::size_t word, const Vector(&square)[lanes]) CANNPP_LAMBDA {
          const float* const left = all_left + PackedOperands<T>::left_place(word);
          CANNPP_UNROLL
          for (std::size_t k = 0; k < lanes; ++k) {
            if (k > 0 && HWY_UNLIKELY(word + k == words)) break;
            CANNPP_UNROLL
            for (std::size_t r = 0; r < Rows; ++r)
              add_product(splat(left[r * block_words + k]), square[k], sums[r]);
          }
          if (word + lanes < words && (word + lanes) % block_words != 0) return;
          CANNPP_UNROLL
          for (std::size_t r = 0; r < Rows; ++r) {
            float* const to = g + place(r, key);
            store(word < block_words ? sums[r] : hn::Add(load(to), sums[r]), to);
            sums[r] = splat(0);
          }
        });
    if (HWY_UNLIKELY(flushes())) add_flushed_terms(g, 0, problem_.keys);
  }

  /// Whether the tiles lack terms, which `add_flushed_terms` supplies.
  [[nodiscard]] HWY_INLINE bool flushes() const { return paired && operands_.has_subnormal(); }

  /// Adds the terms with a subnormal factor, for a range of keys.
  HWY_NOINLINE void add_flushed_terms(float* g, std::size_t begin, std::size_t end) const {
    for (std::size_t row = 0; row < rows_; ++row) {
      for (std::size_t key = begin; key < end; ++key) {
        double lost = 0;
        for (std::size_t d = 0; d < problem_.depth; ++d) {
          const float a = grad_output_[row * problem_.row_strides[1] + d];
          const float b = values_[key * problem_.row_strides[2] + d];
          if (std::fpclassify(a) == FP_SUBNORMAL || std::fpclassify(b) == FP_SUBNORMAL) lost += double{a} * b;
        }
        if (lost != 0) g[place(row, key - key % lanes) + key % lanes] += static_cast<float>(lost);
      }
    }
  }

 private:
  static constexpr bool paired = PackedOperands<T>::paired;
  static constexpr std::size_t block_words = PackedOperands<T>::block_words;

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

  /// With AVX2 a step needs all sixteen registers. Clang would fetch a factor early, into a seventeenth, and
  /// GCC would give a column's register to a constant.
  static HWY_INLINE Vector pinned(Vector value) {
    return registers == 16 && HWY_NATIVE_FMA ? in_order(value) : value;
  }

  template <std::size_t Vectors>
  static HWY_INLINE void add_row(Vector factor, const Vector (&columns)[Vectors], Vector (&sums)[Vectors]) {
    CANNPP_UNROLL
    for (std::size_t v = 0; v < Vectors; ++v) {
      add_product(factor, columns[v], sums[v]);
      sums[v] = pinned(sums[v]);
    }
  }

  const Problem& problem_;
  PackedOperands<T> operands_;
  const T* grad_output_ = nullptr;
  const T* values_ = nullptr;
  std::size_t rows_ = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
