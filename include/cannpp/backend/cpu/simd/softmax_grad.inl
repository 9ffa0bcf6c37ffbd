// FusedSoftmaxGrad. A thread transposes a head's values once, and then takes blocks of rows through the
// matrix product tile by tile. Between the tiles it writes out the block before, whose sums are complete by
// then, so that memory is busy while the multipliers are.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

template <class T>
class GradientPipeline {
 public:
  static constexpr std::size_t block_rows = SoftmaxGradProblem<T>::block_rows;

  /// Up to `block_rows` rows of one head.
  struct Block {
    const T* probs = nullptr;
    T* out = nullptr;
    std::size_t rows = 0;
  };

  HWY_INLINE GradientPipeline(const SoftmaxGradProblem<T>& problem, float* scratch)
      : product{problem, scratch}, problem_{problem}, g_{scratch + problem.operand_floats()} {}

  BlockProduct<T> product;

  /// Multiplies `next`, whose operands `product` has taken, and writes the block before it.
  HWY_NOINLINE void advance(const Block& next) {
    constexpr std::size_t vectors = BlockProduct<T>::wide_vectors;
    const std::size_t keys = problem_.keys;
    constexpr std::size_t block = 8 * vectors * lanes;  // Is summed in plain fp32.
    Vector sums[block_rows];
    Vector totals[block_rows];
    Vector lost[block_rows];
    for (std::size_t key = 0; key < keys;) {
      const bool first_block = key == 0;
      const std::size_t end = std::min(key + block, keys);
      CANNPP_UNROLL
      for (Vector& sum : sums) sum = splat(0);
      for (; key + vectors * lanes <= end; key += vectors * lanes) strip<4, vectors>(next, key, sums);
      for (; key < end; key += lanes) strip<8, 1>(next, key, sums);
      if (keys <= block) break;
      for (std::size_t row = 0; row < block_rows; ++row) {
        if (first_block) totals[row] = lost[row] = splat(0);
        add_compensated(sums[row], totals[row], lost[row]);
        sums[row] = totals[row];
      }
    }

    for (std::size_t first = 0; first < next.rows; first += lanes) {
      store(fold_tree<Reduction::sum, lanes>(sums + first), means_ + first);
    }
    pending_ = next;
  }

 private:
  /// One strip of columns, from top to bottom. A strip of one vector may reach past the last key.
  template <std::size_t Rows, std::size_t Vectors>
  HWY_INLINE void strip(const Block next, std::size_t key, Vector* sums) const {
    const Block pending = pending_;
    const std::size_t count = problem_.keys - key;
    const std::size_t probs_stride = problem_.row_strides[0];
    const std::size_t out_stride = problem_.row_strides[3];
    const bool bypass_cache = problem_.bypass_cache && Vectors * lanes * sizeof(T) >= cache_line &&
                              to_next_line(pending.out) == 0 && out_stride * sizeof(T) % cache_line == 0;

    const std::size_t g_pitch = problem_.g_pitch();
    float* g = g_ + key;
    std::size_t probs_at = key;
    std::size_t out_at = key;

    for (std::size_t top = 0; top < std::max(next.rows, pending.rows); top += Rows) {
      Vector tile[Rows * Vectors];
      if (HWY_LIKELY(top < next.rows)) {
        // Each tile fetches an equal share of the following block's probs, and of the out that is written
        // next.
        const std::size_t share = key * block_rows + top * Vectors * lanes;
        const std::uintptr_t probs = address_of(next.probs, block_rows * probs_stride + share);
        product.template tile<Rows, Vectors>(
            top, key, {probs, problem_.bypass_cache ? probs : address_of(next.out, share)}, tile);
      } else {
        CANNPP_UNROLL
        for (Vector& vector : tile) vector = splat(0);
      }

      CANNPP_UNROLL
      for (std::size_t r = 0; r < Rows; ++r) {
        if (HWY_LIKELY(top + r < pending.rows)) {
          write<Vectors>(pending.probs + probs_at, g, means_[top + r], pending.out + out_at, count,
                         bypass_cache);
        }
        if (HWY_LIKELY(top + r < next.rows)) {
          CANNPP_UNROLL
          for (std::size_t v = 0; v < Vectors; ++v) store(tile[r * Vectors + v], g + v * lanes);
          sums[top + r] =
              hn::Add(sums[top + r], dot<Vectors>(next.probs + probs_at, tile + r * Vectors, count));
        }
        g += g_pitch;
        probs_at += probs_stride;
        out_at += out_stride;
      }
    }
  }

  template <std::size_t Vectors>
  static HWY_INLINE Vector dot(const T* probs, const Vector* g, std::size_t count) {
    Vector sum = splat(0);
    CANNPP_UNROLL
    for (std::size_t v = 0; v < Vectors; ++v)
      sum = hn::MulAdd(read<Vectors>(probs + v * lanes, count), g[v], sum);
    return sum;
  }

  /// out = probs·(g − mean).
  template <std::size_t Vectors>
  static HWY_INLINE void write(const T* probs, const float* g, float mean, T* out, std::size_t count,
                               bool bypass_cache) {
    Vector values[Vectors];
    CANNPP_UNROLL
    for (std::size_t v = 0; v < Vectors; ++v) {
      values[v] = hn::Mul(read<Vectors>(probs + v * lanes, count), hn::Sub(load(g + v * lanes), splat(mean)));
    }
    if (Vectors == 1 && (count < lanes || !bypass_cache)) {
      store(values[0], out, count);
    } else {
      store_all(values, out, bypass_cache);
    }
  }

  const SoftmaxGradProblem<T>& problem_;
  float* const g_;  // Of the pending block, until the next one's replaces it tile by tile.
  Block pending_;
  float means_[block_rows]{};  // Σ probs·g of the pending rows.
};

template <class T>
void softmax_grad_blocks(const SoftmaxGradProblem<T>& problem, void* workspace, Share& share) noexcept {
  constexpr std::size_t block_rows = SoftmaxGradProblem<T>::block_rows;
  GradientPipeline<T> pipeline{problem,
                               static_cast<float*>(workspace) + share.lane() * problem.scratch_floats()};
  const std::size_t blocks = problem.blocks_per_head();
  const auto& strides = problem.row_strides;

  while (const auto chunk = share.next()) {
    Walk<4>::Cursor head{problem.heads, chunk->begin / blocks, divide_up(chunk->end, blocks)};
    std::size_t row = chunk->begin % blocks * block_rows;
    for (std::size_t unit = chunk->begin; unit < chunk->end; ++unit, row += block_rows) {
      if (row >= problem.queries) {
        head.advance(1);
        row = 0;
      }
      const Walk<4>::Offsets& at = head.offsets();
      const std::size_t rows = std::min(block_rows, problem.queries - row);
      pipeline.product.pack(problem.values + at[2]);
      pipeline.product.stage(problem.grad_output + at[1] + row * strides[1], rows);
      pipeline.advance(
          {problem.probs + at[0] + row * strides[0], problem.out + at[3] + row * strides[3], rows});
    }
  }
  pipeline.advance({});
  if (problem.bypass_cache) hwy::FlushStream();
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
