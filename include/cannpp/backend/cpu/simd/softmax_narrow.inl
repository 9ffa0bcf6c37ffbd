// FusedBiasSoftmax for rows so narrow that several fit the first cache. A batch of them goes through one
// stage after the other, a group at a time, and memory is prefetched during the exponentials.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// Evenly spaced rows. A group of them lies in the buffer as [vector][row].
template <class T>
class NarrowBatch {
 public:
  using Problem = SoftmaxProblem<T>;

  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): each stage writes what the next reads.
  HWY_INLINE explicit NarrowBatch(const Problem& problem)
      : problem_{problem}, pitch_{round_up(problem.width, lanes)} {}

  /// Takes `rows` rows from `at` on, `Rows` at a time. Each stage ends in a reduction, whose latency passes
  /// while the following rows go through that stage.
  template <std::size_t Rows>
  HWY_NOINLINE void solve(const Walk<4>::Offsets& at, std::size_t rows) {
    const Walk<4>::Offsets& steps = problem_.rows.steps();
    const bool bypass_cache = problem_.bypass_cache && rows_start_lines(problem_.y + at[3], steps[3]);
    for (std::size_t top = 0; top < rows; top += Rows) gather<Rows>(top, Logits<T>::of(problem_, at, top));
    for (std::size_t top = 0; top < rows; top += Rows) {
      const auto next = [&](const T* data, std::size_t operand) CANNPP_LAMBDA {
        return address_of(data, at[operand] + (top + rows) * steps[operand]);
      };
      const auto& [first, second] = problem_.biases;
      const std::uintptr_t x = next(problem_.x, 0);
      exponentiate_in_place<Rows>(
          top, {x, bypass_cache ? x : address_of(problem_.y, at[3] + top * steps[3]),
                first.large ? next(first.data, 1) : 0, second.large ? next(second.data, 2) : 0});
    }
    for (std::size_t top = 0; top < rows; top += Rows)
      write<Rows>(top, problem_.y + at[3] + top * steps[3], bypass_cache);
  }

 private:
  /// Addresses to prefetch from. A bias that needs none has 0.
  struct Wanted {
    std::uintptr_t x, y, first_bias, second_bias;
  };

  template <std::size_t Rows>
  HWY_INLINE void gather(std::size_t top, const Logits<T> logits) {
    const Walk<4>::Offsets steps = problem_.rows.steps();
    float* const to = buffer_ + top * pitch_;
    Vector maxima[Rows];
    CANNPP_UNROLL
    for (Vector& max : maxima) max = splat(least_max);
    for_each_vector(0, problem_.width, [&](std::size_t column, auto... count) CANNPP_LAMBDA {
      Vector sums[Rows];
      logits.sum(sums, steps, 0, column, count...);
      CANNPP_UNROLL
      for (std::size_t r = 0; r < Rows; ++r) {
        store(sums[r], to + column * Rows + r * lanes);
        maxima[r] = hn::Max(maxima[r], sums[r]);
      }
    });
    store_folded(fold<Reduction::max>(maxima), maxima_ + top);
  }

  /// Meanwhile prefetches as many elements of each tensor.
  template <std::size_t Rows>
  HWY_INLINE void exponentiate_in_place(std::size_t top, const Wanted wanted) {
    float* const values = buffer_ + top * pitch_;
    Vector maxima[Rows];
    Vector sums[Rows];
    CANNPP_UNROLL
    for (std::size_t r = 0; r < Rows; ++r) {
      maxima[r] = splat(maxima_[top + r]);
      sums[r] = splat(0);
    }
    for (std::size_t at = 0, end = Rows * pitch_; at < end; at += Rows * lanes) {
      const auto fetch = [at](std::uintptr_t from)
                             CANNPP_LAMBDA { prefetch_vectors<Rows, T>(from + at * sizeof(T)); };
      fetch(wanted.x);
      fetch(wanted.y);
      if (Rows > 1 && HWY_UNLIKELY(wanted.first_bias != 0)) fetch(wanted.first_bias);
      if (Rows > 1 && HWY_UNLIKELY(wanted.second_bias != 0)) fetch(wanted.second_bias);
      Vector terms[Rows];
      CANNPP_UNROLL
      for (std::size_t r = 0; r < Rows; ++r) terms[r] = hn::Sub(load(values + at + r * lanes), maxima[r]);
      exponentiate(terms);
      CANNPP_UNROLL
      for (std::size_t r = 0; r < Rows; ++r) {
        store(terms[r], values + at + r * lanes);
        sums[r] = hn::Add(sums[r], terms[r]);
      }
    }
    const Vector totals = fold<Reduction::sum>(sums);
    store_folded(
        hn::IfThenElse(hn::Eq(totals, splat(0)), splat(problem_.masked_scale), hn::Div(splat(1), totals)),
        scales_ + top);
  }

  template <std::size_t Rows>
  HWY_INLINE void write(std::size_t top, T* first, bool bypass_cache) const {
    const float* const terms = buffer_ + top * pitch_;
    Vector scales[Rows];
    CANNPP_UNROLL
    for (std::size_t r = 0; r < Rows; ++r) scales[r] = splat(scales_[top + r]);
    write_rows(rows_from<Rows>(first, problem_.rows.steps()[3], Rows), problem_.width, bypass_cache,
               [&](std::size_t r, std::size_t column, auto... /*count*/)
                   CANNPP_LAMBDA { return hn::Mul(load(terms + column * Rows + r * lanes), scales[r]); });
  }

  static constexpr std::size_t widest_group = group * Problem::widest_narrow_row;

  alignas(cache_line) float buffer_[std::max(Problem::tile, widest_group)];
  float maxima_[Problem::most_batch_rows + group];
  float scales_[Problem::most_batch_rows + group];
  const Problem& problem_;
  const std::size_t pitch_;
};

template <class T>
void softmax_narrow_rows(const SoftmaxProblem<T>& problem, void* /*workspace*/, Share& share) noexcept {
  NarrowBatch<T> batch{problem};
  while (const auto chunk = share.next()) {
    for (Walk<4>::Cursor cursor{problem.rows, chunk->begin, chunk->end}; !cursor.done();) {
      std::size_t rows = std::min(cursor.run(), problem.batch_rows);
      if (rows >= group) {
        rows -= rows % group;
        batch.template solve<group>(cursor.offsets(), rows);
      } else {
        batch.template solve<1>(cursor.offsets(), rows);
      }
      cursor.advance(rows);
    }
  }
  if (problem.bypass_cache) hwy::FlushStream();
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
