// FusedSoftmaxGrad. A thread transposes a head's values once, and then takes blocks of rows through the
// matrix product tile by tile. Between the product's steps it writes out the block before, a piece at a time,
// so that memory is busy while the multipliers are.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// So many terms of Σ probs·g are summed in plain fp32.
inline constexpr std::size_t stretch_keys = 16 / strip_vectors * strip_keys;

/// Up to `block_rows` rows of one head, which wait to be written.
template <class T>
struct PendingBlock {
  float* g = nullptr;
  const T* probs = nullptr;
  T* out = nullptr;
  std::size_t rows = 0;
  float minus_means[SoftmaxGradProblem<T>::block_rows]{};  ///< −Σ probs·g
};

/// out = probs·(g − mean) for a block, from left to right and row after row.
template <class T>
class BlockWriter {
 public:
  using Problem = SoftmaxGradProblem<T>;
  using Product = BlockProduct<T>;
  static constexpr std::size_t piece_vectors = 4;
  static constexpr std::size_t piece = piece_vectors * lanes;

  HWY_INLINE BlockWriter(const Problem& problem, const PendingBlock<T>& block)
      : problem_{problem},
        block_{block},
        probs_lookahead_{2 * Problem::block_rows * problem.row_strides[0]},
        bypass_cache_{problem.bypass_cache && rows_start_lines(block.out, problem.row_strides[3])} {
    start_row();
  }

  [[nodiscard]] HWY_INLINE bool done() const { return remaining_ == 0; }

  /// Does nothing once the block is written.
  HWY_INLINE void write_piece() {
    if (HWY_LIKELY(remaining_ >= piece)) {
      CANNPP_UNROLL
      for (std::size_t k = 0; k < piece_vectors; k += vectors_at_once) write<vectors_at_once>();
      if (HWY_LIKELY(remaining_ > 0)) return;
    } else {
      if (done()) return;
      while (remaining_ >= lanes) write<1>();
      if (remaining_ > 0) write<1>(remaining_);
    }
    ++row_;
    start_row();
  }

 private:
  static constexpr std::size_t out_lookahead = 1024 / sizeof(T);

  /// A tile's sums leave four of sixteen registers free. A fifth would cost one of them its place.
  static constexpr std::size_t vectors_at_once = registers > 16 ? piece_vectors : 2;

  HWY_INLINE void start_row() {
    remaining_ = 0;
    if (HWY_UNLIKELY(row_ == block_.rows)) return;
    remaining_ = problem_.keys;
    probs_ = block_.probs + row_ * problem_.row_strides[0];
    g_ = block_.g + Product::place(row_, 0);
    out_ = block_.out + row_ * problem_.row_strides[3];
  }

  /// Writes whole vectors and moves on, or the row's last `count` elements.
  template <std::size_t Vectors>
  HWY_INLINE void write(std::same_as<std::size_t> auto... count) {
    constexpr bool whole = sizeof...(count) == 0;
    prefetch_vectors<Vectors, T>(address_of(probs_, probs_lookahead_));
    Vector values[Vectors];
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Vectors; ++k) {
      const Vector centred =
          hn::Add(load(g_ + Product::place(0, k * lanes)), splat(block_.minus_means[row_]));
      values[k] = hn::Mul(centred, load(probs_ + k * lanes, count...));
    }
    if (whole && bypass_cache_) {
      store_all<true>(values, out_);
    } else {
      prefetch_vectors<Vectors, T>(address_of(out_, out_lookahead));
      store_all<false>(values, out_, count...);
    }
    if constexpr (whole) {
      probs_ += Vectors * lanes;
      g_ += Product::place(0, Vectors * lanes);
      out_ += Vectors * lanes;
      remaining_ -= Vectors * lanes;
    }
  }

  const Problem& problem_;
  const PendingBlock<T>& block_;
  const std::size_t probs_lookahead_;  // Two blocks, since the next one is being summed already.
  const bool bypass_cache_;
  std::size_t row_ = 0;

  // Where the next piece starts, and the keys from there to the row's end.
  const T* probs_ = nullptr;
  const float* g_ = nullptr;
  T* out_ = nullptr;
  std::size_t remaining_ = 0;
};

template <class T>
class GradientPipeline {
 public:
  using Problem = SoftmaxGradProblem<T>;
  using Product = BlockProduct<T>;
  using Writer = BlockWriter<T>;
  static constexpr std::size_t block_rows = Problem::block_rows;

  HWY_INLINE GradientPipeline(const Problem& problem, float* scratch)
      : problem_{problem},
        product_{problem, scratch + 2 * problem.g_floats()},
        interval_{product_.interval_for(block_rows * divide_up(problem.keys, Writer::piece))},
        g_{scratch},
        pending_{.g = scratch + problem.g_floats()} {}

  /// Multiplies the block that starts at `row` of the head `at`, and writes the block before it.
  HWY_NOINLINE void advance(const Walk<4>::Offsets& at, std::size_t row) {
    const auto& strides = problem_.row_strides;
    const std::size_t rows = std::min(block_rows, problem_.queries - row);
    product_.take(problem_.grad_output + at[1] + row * strides[1], rows, problem_.values + at[2]);
    const Rows probs = rows_from<block_rows>(problem_.probs + at[0] + row * strides[0], strides[0], rows);

    Writer writer{problem_, pending_};
    CANNPP_UNROLL
    for (std::size_t k = 0; k < groups; ++k) totals_[k] = lost_[k] = splat(0);
    for (std::size_t key = 0; key < problem_.keys; key += stretch_keys) {
      Vector sums[groups][group];
      multiply(key, std::min(key + stretch_keys, problem_.keys), probs, rows, sums, writer);
      CANNPP_UNROLL
      for (std::size_t k = 0; k < groups; ++k)
        add_compensated(fold<Reduction::sum>(sums[k]), totals_[k], lost_[k]);
    }
    if (!writer.done()) complete(Writer{writer});  // A copy, so that `writer` can stay in registers.

    pending_.probs = probs[0];
    pending_.out = problem_.out + at[3] + row * strides[3];
    pending_.rows = rows;
    std::swap(pending_.g, g_);
    CANNPP_UNROLL
    for (std::size_t k = 0; k < groups; ++k)
      store_folded(hn::Neg(totals_[k]), pending_.minus_means + k * group);
  }

  /// Writes the last block.
  HWY_INLINE void finish() const { complete({problem_, pending_}); }

 private:
  static constexpr std::size_t groups = block_rows / group;
  using Rows = std::array<const T*, block_rows>;

  /// Rounding to bfloat16 would push a tile's sums out of sixteen registers, and so comes between the tiles.
  static constexpr bool writes_within_tiles = registers > 16 || !std::same_as<T, bfloat16>;
  static constexpr std::size_t pieces_per_tile = Product::tile_rows * strip_vectors / Writer::piece_vectors;

  static HWY_NOINLINE void complete(const Writer& begun) {
    for (Writer writer = begun; !writer.done();) writer.write_piece();
  }

  /// Computes g for a range of keys, and each row's Σ probs·g lane by lane.
  HWY_INLINE void multiply(std::size_t begin, std::size_t end, const Rows& probs, std::size_t rows,
                           Vector (&sums)[groups][group], Writer& writer) const {
    const auto add = [&](std::size_t row, std::size_t key, Vector g, auto... count) CANNPP_LAMBDA {
      Vector& sum = sums[row / group][row % group];
      sum = hn::MulAdd(load(probs[row] + key, count...), g, sum);
    };
    CANNPP_UNROLL
    for (std::size_t r = 0; r < block_rows; ++r) sums[r / group][r % group] = splat(0);

    // Up to here a tile is whole and final, and is summed straight from the registers.
    const std::size_t summed = product_.flushes() ? begin : end - (end - begin) % strip_keys;
    std::size_t key = begin;
    for (; key + strip_keys - lanes < end; key += strip_keys) {
      constexpr std::size_t tile_rows = Product::tile_rows;
      for (std::size_t top = 0; top < block_rows; top += tile_rows) {
        if (top > 0 && top >= rows) break;
        Vector tile[tile_rows][strip_vectors];
        if constexpr (writes_within_tiles) {
          product_.multiply(top, key, g_, tile, interval_, [&]() CANNPP_LAMBDA { writer.write_piece(); });
        } else {
          for (std::size_t k = 0; k < pieces_per_tile; ++k) writer.write_piece();
          product_.multiply(top, key, g_, tile);
        }
        if (HWY_UNLIKELY(key >= summed)) continue;
        CANNPP_UNROLL
        for (std::size_t k = 0; k < tile_rows * strip_vectors; ++k) {
          add(top + k / strip_vectors, key + k % strip_vectors * lanes,
              tile[k / strip_vectors][k % strip_vectors]);
        }
      }
    }
    for (; key < end; key += lanes) {  // Too few for a strip.
      Vector tile[block_rows][1];
      product_.multiply(0, key, g_, tile);
    }
    if (HWY_UNLIKELY(product_.flushes())) product_.add_flushed_terms(g_, begin, end);
    for (key = summed; key < end; key += lanes) {
      CANNPP_UNROLL
      for (std::size_t r = 0; r < block_rows; ++r) add(r, key, load(g_ + Product::place(r, key)), end - key);
    }
  }

  const Problem& problem_;
  Product product_;
  const std::size_t interval_;  // Steps of the product per piece.
  float* g_;
  PendingBlock<T> pending_;

  // As locals, these would push a tile's sums out of the registers.
  Vector totals_[groups]{};
  Vector lost_[groups]{};
};

template <class T>
void softmax_grad_blocks(const SoftmaxGradProblem<T>& problem, void* workspace, Share& share) noexcept {
  constexpr std::size_t block_rows = SoftmaxGradProblem<T>::block_rows;
  GradientPipeline<T> pipeline{problem,
                               static_cast<float*>(workspace) + share.lane() * problem.scratch_floats()};
  const std::size_t blocks = problem.blocks_per_head();

  while (const auto chunk = share.next()) {
    Walk<4>::Cursor head{problem.heads, chunk->begin / blocks, divide_up(chunk->end, blocks)};
    std::size_t row = chunk->begin % blocks * block_rows;
    for (std::size_t unit = chunk->begin; unit < chunk->end; ++unit, row += block_rows) {
      if (row >= problem.queries) {
        head.advance(1);
        row = 0;
      }
      pipeline.advance(head.offsets(), row);
    }
  }
  pipeline.finish();
  if (problem.bypass_cache) hwy::FlushStream();
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
