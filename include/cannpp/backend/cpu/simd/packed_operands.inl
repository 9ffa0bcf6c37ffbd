// The operands of FusedSoftmaxGrad's matrix product, as its inner loop wants them in scratch memory.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// The keys are cut into strips as wide as a tile. Two vectors leave registers for Σ probs·g with AVX-512,
/// and for the products without a fused multiply-add.
inline constexpr std::size_t strip_vectors = lanes == max_lanes || !HWY_NATIVE_FMA ? 2 : 3;
inline constexpr std::size_t strip_keys = strip_vectors * lanes;

/// Moves blocks of four lanes first, so that the rest needs only the cheap shuffles within a block.
HWY_INLINE void transpose(Vector (&rows)[lanes]) {
  const Floats tag;
  CANNPP_UNROLL
  for (std::size_t gap = lanes / 2; gap > 0; gap /= 2) {
    CANNPP_UNROLL
    for (std::size_t k = 0; k < lanes / 2; ++k) {
      const std::size_t at = k + k / gap * gap;
      const Vector a = rows[at];
      const Vector b = rows[at + gap];
      if (gap < 4) {
        rows[at] = hn::InterleaveLower(tag, a, b);
        rows[at + gap] = hn::InterleaveUpper(tag, a, b);
      } else if (gap == lanes / 2) {
        rows[at] = hn::ConcatLowerLower(tag, b, a);
        rows[at + gap] = hn::ConcatUpperUpper(tag, b, a);
      } else {
        rows[at] = hn::OddEvenBlocks(hn::SwapAdjacentBlocks(b), a);
        rows[at + gap] = hn::OddEvenBlocks(b, hn::SwapAdjacentBlocks(a));
      }
    }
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
  static_assert(strip_keys <= Problem::widest_strip);

  const std::size_t words;

  /// A block's grad_output, as [depth block][row][word]. Missing rows are zeros.
  float* const left;

  /// A head's values, as [strip][word][key in strip], with zeros for keys past the last.
  float* const right;

  /// `scratch` has `problem.operand_floats()`.
  HWY_INLINE PackedOperands(const Problem& problem, float* scratch)
      : words{divide_up(problem.depth, per_word)},
        left{scratch},
        right{scratch + Problem::block_rows * problem.padded_depth()},
        problem_{problem} {}

  /// Where in `left` the first row has that word.
  static constexpr std::size_t left_place(std::size_t word) {
    return word / block_words * block_words * Problem::block_rows + word % block_words;
  }

  /// Where in `right` the vector that starts at `key` has its first word.
  [[nodiscard]] HWY_INLINE std::size_t first_word(std::size_t key) const {
    return (key - key % strip_keys) * words + key % strip_keys;
  }

  /// Whether they have an element that the paired product would read as 0.
  [[nodiscard]] HWY_INLINE bool has_subnormal() const { return tiny_left_ || tiny_right_; }

  template <std::size_t Rows>
  HWY_INLINE void pack_left(const T* grad_output, std::size_t count) {
    const std::size_t stride = problem_.row_strides[1];
    const std::size_t depth = problem_.depth;
    Smallest smallest;
    for (std::size_t word = 0, d = 0; d < depth; word += lanes, d += lanes * per_word) {
      Vector rows[Rows];
      smallest.load_rows(rows, count, grad_output + d, stride, depth - d, Problem::block_rows * stride);
      float* const to = left + left_place(word);
      CANNPP_UNROLL
      for (std::size_t r = 0; r < Rows; ++r) store(rows[r], to + r * block_words);
    }
    tiny_left_ = smallest.is_subnormal();
  }

  HWY_NOINLINE void pack_right(const T* values) {
    float* to = nullptr;
    for_each_square(values,
                    [&](std::size_t key, std::size_t word, const Vector(&square)[lanes]) CANNPP_LAMBDA {
                      if (word == 0) to = right + first_word(key);
                      // Words past the last land in strips that are yet to be written.
                      CANNPP_UNROLL
                      for (const Vector& column : square) store(column, std::exchange(to, to + strip_keys));
                    });
  }

  /// Calls `visit(key, word, square)` for a head's values, where `square[k]` has word `word + k` of the keys
  /// from `key` on. All words of those keys come before the next ones.
  HWY_INLINE void for_each_square(const T* values, const auto& visit) {
    const std::size_t stride = problem_.row_strides[2];
    const std::size_t keys = problem_.keys;
    const std::size_t depth = problem_.depth;
    Smallest smallest;
    for (std::size_t key = 0; key < keys; key += lanes) {
      for (std::size_t d = 0; d < depth; d += lanes * per_word) {
        Vector square[lanes];
        smallest.load_rows(square, keys - key, values + key * stride + d, stride, depth - d,
                           2 * max_lanes * stride);
        transpose(square);
        visit(key, d / per_word, square);
      }
    }
    tiny_right_ = smallest.is_subnormal();
  }

 private:
  /// Loads words, and watches for subnormal elements where the product would read them as 0.
  class Smallest {
   public:
    HWY_INLINE Smallest() : below_{hn::Set(Halves{}, 0xFFFF)} {}

    /// The words in the first `width` elements of `count` rows, and zeros for the rest. Prefetches `ahead`
    /// elements further on.
    template <std::size_t Rows>
    HWY_INLINE void load_rows(Vector (&rows)[Rows], std::size_t count, const T* from, std::size_t stride,
                              std::size_t width, std::size_t ahead) {
      const auto load_some = [&](std::size_t present, std::size_t elements) CANNPP_LAMBDA {
        CANNPP_UNROLL
        for (Vector& row : rows) row = splat(0);
        CANNPP_UNROLL
        for (std::size_t r = 0; r < Rows; ++r) {
          if (r > 0 && HWY_UNLIKELY(r == present)) break;
          if (r > 0) from = opaque(from + stride);
          prefetch(address_of(from, ahead));
          rows[r] = load_words(from, elements);
        }
      };
      // Without masks, each row's tests cost more than its load.
      if (lanes < max_lanes && HWY_LIKELY(count >= Rows && width >= lanes)) return load_some(Rows, lanes);
      load_some(count, width);
    }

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

  const Problem& problem_;
  bool tiny_left_ = false;
  bool tiny_right_ = false;
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
