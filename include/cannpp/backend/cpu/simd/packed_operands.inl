// The operands of FusedSoftmaxGrad's matrix product, as its inner loop wants them in scratch memory.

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
class PackedOperands {
 public:
  using Problem = SoftmaxGradProblem<T>;
  static constexpr bool paired = has_bfloat16_dot && std::same_as<T, bfloat16>;
  static constexpr std::size_t per_word = paired ? 2 : 1;
  static constexpr std::size_t block_words = Problem::depth_block / per_word;

  const std::size_t words;

  /// A block's grad_output, as [depth block][row][word]. The last row stands in for missing ones.
  float* const left;

  /// A head's values, as [strip][word][key in strip], with zeros for keys past the last.
  float* const right;

  /// `scratch` has `problem.operand_floats()`.
  HWY_INLINE PackedOperands(const Problem& problem, float* scratch)
      : words{divide_up(problem.depth, per_word)},
        left{scratch},
        right{scratch + Problem::block_rows * problem.padded_depth()},
        problem_{problem} {}

  /// The keys are cut into strips of three vectors. A strip of one would leave the multipliers waiting.
  [[nodiscard]] HWY_INLINE std::size_t strip_vectors(std::size_t key) const {
    const std::size_t remaining = divide_up(problem_.keys - key, lanes);
    return remaining == 4 ? 2 : std::min<std::size_t>(remaining, 3);
  }

  /// Whether they have an element that the paired product would read as 0.
  [[nodiscard]] HWY_INLINE bool has_subnormal() const { return tiny_left_ || tiny_right_; }

  HWY_INLINE void pack_left(const T* grad_output, std::size_t count) {
    constexpr std::size_t block_rows = Problem::block_rows;
    const std::size_t stride = problem_.row_strides[1];
    const std::size_t depth = problem_.depth;
    const auto rows = rows_from<block_rows>(grad_output, stride, count);
    Smallest smallest;
    for (std::size_t word = 0, d = 0; d < depth; word += lanes, d += lanes * per_word) {
      float* const to = left + word / block_words * block_words * block_rows + word % block_words;
      CANNPP_UNROLL
      for (std::size_t r = 0; r < block_rows; ++r) {
        prefetch(address_of(rows[r], block_rows * stride + d));
        store(smallest.load_words(rows[r] + d, depth - d), to + r * block_words);
      }
    }
    tiny_left_ = smallest.is_subnormal();
  }

  HWY_INLINE void pack_right(const T* values) {
    tiny_right_ = false;
    for (std::size_t key = 0; key < problem_.keys;) {
      const std::size_t width = strip_vectors(key) * lanes;
      for (std::size_t at = 0; at < width; at += lanes)
        pack_keys(values, key + at, right + key * words + at, width);
      key += width;
    }
  }

 private:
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

  /// Transposes one vector's worth of keys into rows that are `pitch` apart.
  HWY_NOINLINE void pack_keys(const T* values, std::size_t key, float* to, std::size_t pitch) {
    const std::size_t stride = problem_.row_strides[2];
    const std::size_t keys = problem_.keys - key;
    const std::size_t depth = problem_.depth;
    const std::size_t all_words = words;
    Smallest smallest;
    for (std::size_t word = 0; word < all_words; word += lanes) {
      const std::size_t d = word * per_word;
      Vector block[lanes];
      CANNPP_UNROLL
      for (std::size_t k = 0; k < lanes; ++k)
        block[k] =
            HWY_LIKELY(k < keys) ? smallest.load_words(values + (key + k) * stride + d, depth - d) : splat(0);
      transpose(block);
      CANNPP_UNROLL
      for (std::size_t k = 0; k < lanes; ++k) {
        if (HWY_UNLIKELY(word + k == all_words)) break;
        store(block[k], to + (word + k) * pitch);
      }
    }
    tiny_right_ = tiny_right_ || smallest.is_subnormal();
  }

  const Problem& problem_;
  bool tiny_left_ = false;
  bool tiny_right_ = false;
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
