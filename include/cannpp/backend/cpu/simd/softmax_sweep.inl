// The inner loop of FusedBiasSoftmax for wide rows.
//
// A row goes through three stages: gather its logits into a cached fp32 buffer, exponentiate them there, and
// write them out normalised. The first and last wait for memory and the second for arithmetic, so one sweep
// runs all three at once, on three different rows. How a row is summed depends on its width alone.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// One row at each stage.
template <class T>
struct Sweep {
  Logits<T> logits;  // Its x is null if nothing is gathered.
  T* y;              // Null if nothing is written.
  float* edge;
  float* middle;  // Null if nothing is exponentiated.
  Vector max_before, scale;
  Vector max;

  /// How far ahead memory is fetched, in elements.
  static constexpr std::size_t lookahead = 4096 / sizeof(T);

  template <std::size_t Vectors>
  HWY_INLINE void gather(std::size_t at, std::same_as<std::size_t> auto... count) {
    prefetch_vectors<Vectors, T>(address_of(logits.x, at + lookahead));
    if constexpr (Vectors > 1) {
      if (HWY_UNLIKELY(logits.first.large))
        prefetch_vectors<Vectors, T>(address_of(logits.first.data, at + lookahead));
      if (HWY_UNLIKELY(logits.second.large))
        prefetch_vectors<Vectors, T>(address_of(logits.second.data, at + lookahead));
    }
    Vector sums[Vectors];
    logits.sum(sums, {}, lanes, at, count...);
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Vectors; ++k) store(sums[k], edge + at + k * lanes);
    max = hn::Max(max, combine<Reduction::max, Vectors>(sums));
  }

  /// Returns the lanes' sums.
  template <std::size_t Vectors>
  HWY_INLINE Vector exponentiate_in_place(std::size_t at) const {
    Vector terms[Vectors];
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Vectors; ++k) terms[k] = hn::Sub(load(middle + at + k * lanes), max_before);
    exponentiate(terms);
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Vectors; ++k) store(terms[k], middle + at + k * lanes);
    return combine<Reduction::sum, Vectors>(terms);
  }

  template <std::size_t Vectors>
  HWY_INLINE void write(std::size_t at, bool bypass_cache) const {
    Vector values[Vectors];
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Vectors; ++k) values[k] = hn::Mul(load(edge + at + k * lanes), scale);
    if (bypass_cache) return store_all<true>(values, y + at);
    store_all<false>(values, y + at);
    prefetch_vectors<Vectors, T>(address_of(y, at + lookahead));
  }

  HWY_INLINE void write_some(std::size_t begin, std::size_t end) const {
    for (; begin < end; begin += lanes) store(hn::Mul(load(edge + begin), scale), y + begin, end - begin);
  }

  /// Returns the lanes' sums of the exponentiated row.
  HWY_INLINE Vector run(std::size_t width, bool bypass_cache) {
    constexpr std::size_t vectors = 4;
    constexpr std::size_t step = vectors * lanes;
    constexpr std::size_t block = 16 * step;  // Is summed in plain fp32.

    // In a wide row the writing runs a little ahead of the other stages, so that it covers whole cache lines.
    std::size_t written = y == nullptr ? width : width >= 4 * max_lanes * vectors ? to_next_line(y) : 0;
    if (y != nullptr) {
      write_some(0, written);
      bypass_cache = bypass_cache && to_next_line(y + written) == 0 && step * sizeof(T) >= cache_line;
      // What is left after the last whole step goes through the cache, and must be there in time.
      for (std::size_t at = width - (width - written) % step; bypass_cache && at < width; at += lanes)
        prefetch(address_of(y, at));
    }

    Vector total = splat(0);
    Vector lost = splat(0);
    Vector sum = splat(0);
    std::size_t at = 0;
    for (; at + step <= width; at += step) {
      if (HWY_LIKELY(written + step <= width)) {
        write<vectors>(written, bypass_cache);
        written += step;
      } else {
        write_some(std::exchange(written, width), width);
      }
      if (HWY_LIKELY(logits.x != nullptr)) gather<vectors>(at);
      if (HWY_LIKELY(middle != nullptr)) sum = hn::Add(sum, exponentiate_in_place<vectors>(at));
      if (HWY_UNLIKELY(at % block == block - step)) {
        add_compensated(sum, total, lost);
        sum = splat(0);
      }
    }
    write_some(written, width);
    for (; at < width; at += lanes) {
      if (logits.x != nullptr) gather<1>(at, width - at);
      if (middle != nullptr) sum = hn::Add(sum, exponentiate_in_place<1>(at));
    }
    return hn::Add(total, sum);
  }
};

/// This instruction set's `Advance`.
template <class T>
void advance(const SoftmaxProblem<T>& problem, Pipeline<T>& pipeline, std::size_t width) {
  const std::size_t gathered = pipeline.gathering.count;
  const std::size_t exponentiated = pipeline.exponentiating.count;
  const std::size_t written = pipeline.writing.count;
  const std::size_t pitch = round_up(width, lanes);
  const std::size_t rows = std::max({gathered, exponentiated, written});
  for (std::size_t r = 0; r < rows; ++r) {
    Sweep<T> sweep{{},
                   nullptr,
                   pipeline.edge + r * pitch,
                   r < exponentiated ? pipeline.middle + r * pitch : nullptr,
                   splat(pipeline.maxima[r]),
                   splat(pipeline.scales[r]),
                   splat(least_max)};
    if (r < gathered) sweep.logits = Logits<T>::of(problem, pipeline.gathering.offsets, r);
    if (r < written) sweep.y = problem.y + pipeline.writing.offsets[3] + r * problem.rows.steps()[3];
    pipeline.scales[r] = hn::GetLane(fold<Reduction::sum>({sweep.run(width, problem.bypass_cache)}));
    pipeline.maxima[r] = hn::GetLane(fold<Reduction::max>({sweep.max}));
  }
  pipeline.writing = std::exchange(pipeline.exponentiating, std::exchange(pipeline.gathering, {}));
  std::swap(pipeline.edge, pipeline.middle);
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
