// The inner loop of FusedBiasSoftmax.
//
// A row goes through three stages: gather its logits into a cached fp32 buffer, exponentiate them there, and
// write them out normalised. The first and last wait for memory and the second for arithmetic, so one sweep
// runs all three at once, on three different rows. How a row is summed depends on its width alone.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// `count` evenly spaced rows at one stage. A stage with no rows is skipped.
struct Batch {
  Walk<4>::Offsets offsets{};  // Of the first row, in x, the biases and y.
  std::size_t count = 0;
};

/// The batches at the three stages, and what passes between them. Row r of a batch has lane r of the arrays.
struct Pipeline {
  Batch gathering, exponentiating, writing;
  float* edge;    // Holds the rows being written, and takes those being gathered as it empties.
  float* middle;  // Holds the rows being exponentiated.
  float maxima[lanes];
  float scales[lanes];
};

/// One row at each stage.
template <class T>
struct Sweep {
  const T* x;  // Null if nothing is gathered.
  typename SoftmaxProblem<T>::Bias biases[2];
  T* y;  // Null if nothing is written.
  float* edge;
  float* middle;  // Null if nothing is exponentiated.
  Vector max_before, scale;
  Vector max;

  /// How far ahead memory is fetched, in elements.
  static constexpr std::size_t lookahead = 2048 / sizeof(T);

  /// Reads `count` elements if `Vectors` is 1, and pads them with −inf.
  template <std::size_t Vectors>
  HWY_INLINE void gather(std::size_t at, std::size_t count) {
    prefetch_vectors<Vectors>(x, at + lookahead);
    Vector sums[Vectors];
    CANNPP_UNROLL
    for (std::size_t k = 0; k < Vectors; ++k) sums[k] = read<Vectors>(x + at + k * lanes, count);
    CANNPP_UNROLL
    for (const auto& [bias, repeated] : biases) {
      if (bias == nullptr) break;
      if (HWY_UNLIKELY(repeated)) {
        const Vector term = hn::BroadcastLane<0>(load(bias, 1));
        CANNPP_UNROLL
        for (Vector& sum : sums) sum = hn::Add(sum, term);
      } else {
        CANNPP_UNROLL
        for (std::size_t k = 0; k < Vectors; ++k)
          sums[k] = hn::Add(sums[k], read<Vectors>(bias + at + k * lanes, count));
      }
    }
    if constexpr (Vectors == 1) {
      sums[0] = hn::IfThenElse(hn::FirstN(Floats{}, count), sums[0],
                               splat(-std::numeric_limits<float>::infinity()));
    }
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
    store_all(values, y + at, bypass_cache);
    if (!bypass_cache) prefetch_vectors<Vectors>(y, at + lookahead);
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
      if (HWY_LIKELY(x != nullptr)) gather<vectors>(at, step);
      if (HWY_LIKELY(middle != nullptr)) sum = hn::Add(sum, exponentiate_in_place<vectors>(at));
      if (HWY_UNLIKELY(at % block == block - step)) {
        add_compensated(sum, total, lost);
        sum = splat(0);
      }
    }
    write_some(written, width);
    for (; at < width; at += lanes) {
      if (x != nullptr) gather<1>(at, width - at);
      if (middle != nullptr) sum = hn::Add(sum, exponentiate_in_place<1>(at));
    }
    return hn::Add(total, sum);
  }
};

/// Which stages may have rows. Code for a single stage starts and ends sooner, which a tiny call notices.
enum class Stages { gather, exponentiate, write, all };

/// Takes each batch through its stage, over `width` columns, and moves them all on by one. Afterwards
/// `maxima` belongs to the batch that was gathered, and `scales` holds the sums of the one that was
/// exponentiated.
template <Stages Active, class T>
HWY_NOINLINE void advance(const SoftmaxProblem<T>& problem, Pipeline& pipeline, std::size_t width) {
  const auto rows_at = [](Stages stage, const Batch& batch) {
    return Active == stage || Active == Stages::all ? batch.count : 0;
  };
  const std::size_t gathered = rows_at(Stages::gather, pipeline.gathering);
  const std::size_t exponentiated = rows_at(Stages::exponentiate, pipeline.exponentiating);
  const std::size_t written = rows_at(Stages::write, pipeline.writing);
  const Walk<4>::Offsets& from = pipeline.gathering.offsets;
  const Walk<4>::Offsets& steps = problem.rows.steps();
  const std::size_t pitch = round_up(width, lanes);
  const std::size_t rows = Active == Stages::all ? std::max({gathered, exponentiated, written})
                                                 : gathered + exponentiated + written;
  Vector lane_maxima[lanes];
  Vector lane_sums[lanes];
  for (std::size_t r = 0; r < rows; ++r) {
    // A maximum that stays finite gives a row of all −inf the sum 0, where a row with a NaN has NaN.
    Sweep<T> sweep{nullptr,
                   {problem.biases[0], problem.biases[1]},
                   nullptr,
                   pipeline.edge + r * pitch,
                   r < exponentiated ? pipeline.middle + r * pitch : nullptr,
                   splat(pipeline.maxima[r]),
                   splat(pipeline.scales[r]),
                   splat(std::numeric_limits<float>::lowest())};
    if (r < gathered) {
      sweep.x = problem.x + from[0] + r * steps[0];
      sweep.biases[0].data += from[1] + r * steps[1];
      sweep.biases[1].data += from[2] + r * steps[2];
    }
    if (r < written) sweep.y = problem.y + pipeline.writing.offsets[3] + r * steps[3];
    lane_sums[r] = sweep.run(width, problem.bypass_cache);
    lane_maxima[r] = sweep.max;
  }
  if (gathered > 0) store(fold_rows<Reduction::max>(lane_maxima, gathered), pipeline.maxima);
  if (exponentiated > 0) store(fold_rows<Reduction::sum>(lane_sums, exponentiated), pipeline.scales);
  pipeline.writing = std::exchange(pipeline.exponentiating, std::exchange(pipeline.gathering, {}));
  std::swap(pipeline.edge, pipeline.middle);
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
