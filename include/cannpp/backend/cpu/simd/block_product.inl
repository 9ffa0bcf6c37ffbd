// g = grad_output·valuesᵀ for a block of rows: the operands' layout in scratch memory, and the register tile.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

HWY_INLINE void transpose(Vector (&rows)[lanes]) {
  CANNPP_UNROLL
  for (std::size_t left = lanes; left > 1; left /= 2) {
    Vector next[lanes];
    CANNPP_UNROLL
    for (std::size_t k = 0; k < lanes / 2; ++k) {
      next[k] = hn::ConcatEven(Floats{}, rows[2 * k + 1], rows[2 * k]);
      next[lanes / 2 + k] = hn::ConcatOdd(Floats{}, rows[2 * k + 1], rows[2 * k]);
    }
    CANNPP_UNROLL
    for (std::size_t k = 0; k < lanes; ++k) rows[k] = next[k];
  }
}

/// The product works on four-byte words along D. A word is a float, or two bfloat16 where an instruction
/// multiplies such pairs at twice the rate.
template <class T>
class BlockProduct {
 public:
  static constexpr std::size_t block_rows = SoftmaxGradProblem<T>::block_rows;

  /// The keys are cut into strips of as many vectors as leave room for a tile in the registers, and the rest
  /// into strips of one.
  static constexpr std::size_t wide_vectors = HWY_ARCH_X86 && lanes < 16 ? 2 : 4;
  static constexpr std::size_t wide_strip = wide_vectors * lanes;

  using Wanted = std::array<std::uintptr_t, 2>;

  /// `scratch` has `problem.operand_floats()`.
  HWY_INLINE BlockProduct(const SoftmaxGradProblem<T>& problem, float* scratch)
      : problem_{problem},
        words_{divide_up(problem.depth, per_word)},
        fetch_step_{divide_up(lanes * sizeof(T), std::max<std::size_t>(words_, 1))},
        staged_pitch_{problem.padded_depth()},
        staged_{scratch},
        packed_{scratch + block_rows * staged_pitch_} {}

  /// Lays one head's values out as [strip][word][key in strip], with zeros for keys past the last.
  HWY_NOINLINE void pack(const T* values) {
    if (std::exchange(values_, values) == values) return;
    const std::size_t stride = problem_.row_strides[2];
    const std::size_t all_keys = problem_.keys;
    const std::size_t all_words = words_;
    float* const packed = packed_;
    Smallest smallest;
    for (std::size_t key = 0; key < all_keys; key += lanes) {
      const std::size_t in_strip = key % wide_strip;
      const bool wide = key - in_strip + wide_strip <= all_keys;
      float* const column =
          wide ? packed + (key - in_strip) * all_words + in_strip : packed + key * all_words;
      for (std::size_t word = 0; word < all_words; word += lanes) {
        const std::size_t count = problem_.depth - word * per_word;
        Vector block[lanes];
        CANNPP_UNROLL
        for (std::size_t k = 0; k < lanes; ++k) {
          block[k] = key + k < all_keys
                         ? smallest.load_words(values + (key + k) * stride + word * per_word, count)
                         : splat(0);
        }
        transpose(block);
        CANNPP_UNROLL
        for (std::size_t k = 0; k < lanes; ++k) {
          if (word + k < all_words) store(block[k], column + (word + k) * (wide ? wide_strip : lanes));
        }
      }
    }
    tiny_values_ = smallest.is_subnormal();
  }

  /// Takes a block's grad_output, padded with rows of zeros.
  HWY_INLINE void stage(const T* grad_output, std::size_t rows) {
    const std::size_t stride = problem_.row_strides[1];
    const std::size_t depth = problem_.depth;
    const std::size_t pitch = staged_pitch_;
    float* const staged = staged_;
    Smallest smallest;
    for (std::size_t d = 0; d < depth; d += lanes * per_word) {
      for (std::size_t row = 0; row < block_rows; ++row) {
        prefetch(address_of(grad_output, (block_rows + row) * stride + d));
        store(row < rows ? smallest.load_words(grad_output + row * stride + d, depth - d) : splat(0),
              staged + row * pitch + d / per_word);
      }
    }
    grad_output_ = grad_output;
    rows_ = rows;
    has_subnormal_ = tiny_values_ || smallest.is_subnormal();
  }

  /// Computes `Rows` rows and `Vectors` vectors of g. On the way it prefetches as many elements from each of
  /// the `wanted` addresses, a little per step, since a burst would stall the multipliers.
  template <std::size_t Rows, std::size_t Vectors>
  HWY_INLINE void tile(std::size_t row, std::size_t key, Wanted wanted, Vector (&g)[Rows * Vectors]) const {
    constexpr std::size_t block = depth_block / per_word;
    std::size_t word = 0;
    float earlier[Rows * Vectors * lanes];
    while (true) {
      partial_tile<Rows, Vectors>(row, key, word, std::min(word + block, words_), wanted, g);
      if (HWY_UNLIKELY(word > 0)) {
        CANNPP_UNROLL
        for (std::size_t k = 0; k < Rows * Vectors; ++k) g[k] = hn::Add(load(earlier + k * lanes), g[k]);
      }
      word += block;
      if (HWY_LIKELY(word >= words_ && !(paired && has_subnormal_))) return;
      CANNPP_UNROLL
      for (std::size_t k = 0; k < Rows * Vectors; ++k) store(g[k], earlier + k * lanes);
      if (word >= words_) break;
    }
    if constexpr (paired) add_flushed_terms(row, Rows, key, Vectors * lanes, earlier);
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Rows * Vectors; ++k) g[k] = load(earlier + k * lanes);
  }

 private:
  static constexpr bool paired = has_bfloat16_dot && std::same_as<T, bfloat16>;
  static constexpr std::size_t per_word = paired ? 2 : 1;

  /// Terms per plain fp32 sum. One long sum over D could lose more than the error bound allows.
  static constexpr std::size_t depth_block = 64;

  /// Loads words, and watches for subnormal elements where the product would read them as 0.
  class Smallest {
   public:
    HWY_INLINE Smallest() : below_{hn::Set(Halves{}, 0xFFFF)} {}

    HWY_INLINE Vector load_words(const T* from, std::size_t count) {
      if constexpr (paired) {
        const auto bits = hn::LoadN(Halves{}, reinterpret_cast<const std::uint16_t*>(from), count);
        // Doubling drops the sign, and subtracting 1 turns zero into the largest number.
        below_ = hn::Min(below_, hn::Sub(hn::Add(bits, bits), hn::Set(Halves{}, 1)));
        return hn::BitCast(Floats{}, bits);
      } else {
        return load(from, count);
      }
    }

    [[nodiscard]] HWY_INLINE bool is_subnormal() const {
      return paired && !hn::AllFalse(Halves{}, hn::Lt(below_, hn::Set(Halves{}, 0xFF)));
    }

   private:
    using Halves = hn::Repartition<std::uint16_t, Floats>;
    hn::Vec<Halves> below_;
  };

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

  template <std::size_t Rows, std::size_t Vectors>
  HWY_INLINE void partial_tile(std::size_t row, std::size_t key, std::size_t word, std::size_t end,
                               Wanted& wanted, Vector (&sums)[Rows * Vectors]) const {
    const float* const left = staged_ + row * staged_pitch_;
    const float* const right = packed_ + key * words_;
    CANNPP_UNROLL
    for (Vector& sum : sums) sum = splat(0);
    for (; word < end; ++word) {
      CANNPP_UNROLL
      for (std::uintptr_t& address : wanted) {
        prefetch(address);
        address += Rows * Vectors * fetch_step_;
      }
      Vector columns[Vectors];
      CANNPP_UNROLL
      for (std::size_t v = 0; v < Vectors; ++v) columns[v] = load(right + (word * Vectors + v) * lanes);
      CANNPP_UNROLL
      for (std::size_t r = 0; r < Rows; ++r) {
        const Vector factor = splat(left[r * staged_pitch_ + word]);
        CANNPP_UNROLL
        for (std::size_t v = 0; v < Vectors; ++v) add_product(factor, columns[v], sums[r * Vectors + v]);
      }
    }
  }

  /// Adds the terms with a subnormal factor to the row-major `tile`.
  HWY_NOINLINE void add_flushed_terms(std::size_t top, std::size_t rows, std::size_t left, std::size_t keys,
                                      float* tile) const {
    for (std::size_t row = top; row < std::min(top + rows, rows_); ++row) {
      for (std::size_t key = left; key < std::min(left + keys, problem_.keys); ++key) {
        double lost = 0;
        for (std::size_t d = 0; d < problem_.depth; ++d) {
          const float a = grad_output_[row * problem_.row_strides[1] + d];
          const float b = values_[key * problem_.row_strides[2] + d];
          if (std::fpclassify(a) == FP_SUBNORMAL || std::fpclassify(b) == FP_SUBNORMAL) lost += double{a} * b;
        }
        if (lost != 0) tile[(row - top) * keys + key - left] += static_cast<float>(lost);
      }
    }
  }

  const SoftmaxGradProblem<T>& problem_;
  const std::size_t words_, fetch_step_, staged_pitch_;
  float* const staged_;
  float* const packed_;

  const T* values_ = nullptr;
  const T* grad_output_ = nullptr;
  std::size_t rows_ = 0;
  bool tiny_values_ = false;
  bool has_subnormal_ = false;
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
