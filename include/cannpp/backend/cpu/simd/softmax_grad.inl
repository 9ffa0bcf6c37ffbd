// FusedSoftmaxGrad. A thread transposes a head's values once, and then takes blocks of rows through the
// matrix product strip by strip. Between the strips it writes out the block before, whose sums are complete
// by then, so that memory is busy while the multipliers are.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

template <class T>
class GradientPipeline {
 public:
  using Problem = SoftmaxGradProblem<T>;
  using Product = BlockProduct<T>;
  static constexpr std::size_t block_rows = Problem::block_rows;

  HWY_INLINE GradientPipeline(const Problem& problem, float* scratch)
      : problem_{problem},
        product_{problem, scratch},
        next_g_{scratch + problem.operand_floats()},
        pending_g_{next_g_ + block_rows * problem.padded_keys()},
        fetch_step_{divide_up(block_rows * problem.keys * sizeof(T), product_.steps())} {}

  /// Multiplies the block that starts at `row` of the head `at`, and writes the block before it.
  HWY_NOINLINE void advance(const Walk<4>::Offsets& at, std::size_t row) {
    const auto& strides = problem_.row_strides;
    const std::size_t keys = problem_.keys;
    T* const out = problem_.out + at[3] + row * strides[3];
    const Block next{problem_.probs + at[0] + row * strides[0], out,
                     std::min(block_rows, problem_.queries - row),
                     problem_.bypass_cache && rows_start_lines(out, strides[3])};
    product_.take(problem_.grad_output + at[1] + row * strides[1], next.rows, problem_.values + at[2]);

    const std::uintptr_t probs = address_of(next.probs, 0);
    Wanted wanted{probs, next.bypass_cache ? 0 : address_of(out, 0) - probs, fetch_step_};
    for (std::size_t key = 0, top = 0; key < keys;) {
      key = product_.multiply(key, next_g_, wanted);
      for (; top < pending_.rows && top * keys < key * block_rows; top += group) write(top);
    }
    product_.complete(next_g_);

    pending_ = next;
    std::swap(next_g_, pending_g_);
    for (std::size_t top = 0; top < next.rows; top += group) find_means(top);
  }

  /// Writes the last block.
  HWY_INLINE void finish() const {
    for (std::size_t top = 0; top < pending_.rows; top += group) write(top);
  }

 private:
  /// Up to `block_rows` rows of one head.
  struct Block {
    const T* probs = nullptr;
    T* out = nullptr;
    std::size_t rows = 0;
    bool bypass_cache = false;
  };

  template <class Element>
  HWY_INLINE auto pending_group(Element* first, std::size_t stride, std::size_t top) const {
    return rows_from<group>(first + top * stride, stride, pending_.rows - top);
  }

  /// Σ probs·g, for a group of pending rows.
  HWY_INLINE void find_means(std::size_t top) {
    constexpr std::size_t stretch = 16 * lanes;  // Is summed in plain fp32.
    const std::size_t keys = problem_.keys;
    const auto probs = pending_group(pending_.probs, problem_.row_strides[0], top);
    const float* const g = pending_g_ + Product::place(top, 0);
    Vector total = splat(0);
    Vector lost = splat(0);
    for (std::size_t begin = 0; begin < keys; begin += stretch) {
      Vector sums[group];
      CANNPP_UNROLL
      for (Vector& sum : sums) sum = splat(0);
      for_each_vector(
          begin, std::min(begin + stretch, keys), [&](std::size_t key, auto... count) CANNPP_LAMBDA {
            CANNPP_UNROLL
            for (std::size_t r = 0; r < group; ++r)
              sums[r] = hn::MulAdd(load(probs[r] + key, count...), load(g + Product::place(r, key)), sums[r]);
          });
      add_compensated(fold<Reduction::sum>(sums), total, lost);
    }
    store_folded(total, means_ + top);
  }

  /// out = probs·(g − mean), for a group of pending rows.
  HWY_NOINLINE void write(std::size_t top) const {
    const auto probs = pending_group(pending_.probs, problem_.row_strides[0], top);
    const float* const g = pending_g_ + Product::place(top, 0);
    Vector means[group];
    CANNPP_UNROLL
    for (std::size_t r = 0; r < group; ++r) means[r] = splat(means_[top + r]);
    write_rows(pending_group(pending_.out, problem_.row_strides[3], top), problem_.keys,
               pending_.bypass_cache, [&](std::size_t r, std::size_t key, auto... count) CANNPP_LAMBDA {
                 return hn::Mul(load(probs[r] + key, count...),
                                hn::Sub(load(g + Product::place(r, key)), means[r]));
               });
  }

  const Problem& problem_;
  Product product_;
  float* next_g_;
  float* pending_g_;
  const std::size_t fetch_step_;
  Block pending_;
  float means_[block_rows]{};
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
