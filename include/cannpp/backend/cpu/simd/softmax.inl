// FusedBiasSoftmax for wide rows: how a thread feeds its share of the rows through the pipeline.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

/// Reads and writes memory once. Rows wider than a tile have their two buffers in `workspace`.
template <class T>
void softmax_rows(const SoftmaxProblem<T>& problem, void* workspace, Share& share) noexcept {
  using Problem = SoftmaxProblem<T>;
  alignas(cache_line) float on_stack[2 * Problem::buffer_floats(0)];
  const std::size_t floats = Problem::buffer_floats(problem.width);
  float* const buffers =
      problem.width <= Problem::tile ? on_stack : static_cast<float*>(workspace) + share.lane() * 2 * floats;
  Pipeline<T> pipeline{{}, {}, {}, buffers, buffers + floats, {}, {}};

  const auto step = [&]() HWY_ATTR {
    advance(problem, pipeline, problem.width);
    for (std::size_t r = 0; r < pipeline.writing.count; ++r)
      pipeline.scales[r] = problem.scale_for(pipeline.scales[r]);
  };
  while (const auto chunk = share.next()) {
    for (Walk<4>::Cursor cursor{problem.rows, chunk->begin, chunk->end}; !cursor.done(); step()) {
      pipeline.gathering = {cursor.offsets(), std::min(cursor.run(), problem.batch_rows)};
      cursor.advance(pipeline.gathering.count);
    }
  }
  while (pipeline.exponentiating.count + pipeline.writing.count > 0) step();
  if (problem.bypass_cache) hwy::FlushStream();
}

template <class Partial>
HWY_INLINE Partial merged(const Partial& a, const Partial& b) {
  const float max = std::max(a.max, b.max);
  const double top = max;
  return {a.sum * std::exp(double{a.max} - top) + b.sum * std::exp(double{b.max} - top), max};
}

/// Takes a stretch of a long row through the pipeline, a tile at a time. Without `whole_row` it returns the
/// stretch's part of the normalisation; with it, it writes the stretch.
template <class T, class Partial = typename SoftmaxProblem<T>::Partial>
Partial sweep_segment(const SoftmaxProblem<T>& problem, Walk<4>::Offsets offsets, std::size_t begin,
                      std::size_t end, const Partial* whole_row) {
  using Problem = SoftmaxProblem<T>;
  alignas(cache_line) float buffers[2][Problem::buffer_floats(0)];
  Pipeline<T> pipeline{{}, {}, {}, buffers[0], buffers[1], {}, {}};
  Partial total;
  const auto move_by = [&](std::size_t columns) {
    offsets[0] += columns;
    offsets[3] += columns;
    for (std::size_t k = 0; k < 2; ++k) offsets[k + 1] += problem.biases[k].repeated ? 0 : columns;
  };
  move_by(begin);

  // The stages share one width, so the pipeline drains before a shorter last tile.
  while (begin < end) {
    const std::size_t width = std::min(Problem::tile, end - begin);
    do {
      if (begin + width <= end) {
        pipeline.gathering = {offsets, 1};
        move_by(width);
        begin += width;
      }
      const float max = pipeline.maxima[0];
      advance(problem, pipeline, width);
      if (whole_row != nullptr) {
        pipeline.maxima[0] = whole_row->max;
        pipeline.scales[0] = problem.scale_for(whole_row->sum);
      } else if (std::exchange(pipeline.writing.count, 0) > 0) {
        total = merged(total, {pipeline.scales[0], max});
      }
    } while (pipeline.exponentiating.count + pipeline.writing.count > 0);
  }
  return total;
}

/// Rows too long for the cache are read twice instead, by many threads. Even steps sum each segment of a wave
/// of rows into `workspace`, and odd steps write those segments. A unit is one segment.
template <class T>
void softmax_long_rows(const SoftmaxProblem<T>& problem, void* workspace, Share& share) noexcept {
  using Partial = typename SoftmaxProblem<T>::Partial;
  auto* const partials = static_cast<Partial*>(workspace);
  const std::size_t segments = divide_up(problem.width, problem.segment_width);
  std::size_t totalled_row = problem.row_count;
  Partial total;

  while (const auto chunk = share.next()) {
    for (std::size_t unit = chunk->begin; unit < chunk->end; ++unit) {
      const std::size_t row = share.step() / 2 * problem.wave_rows + unit / segments;
      if (row >= problem.row_count) break;
      const Walk<4>::Offsets offsets = Walk<4>::Cursor{problem.rows, row, row + 1}.offsets();
      const std::size_t begin = unit % segments * problem.segment_width;
      const std::size_t end = std::min(begin + problem.segment_width, problem.width);
      if (share.step() % 2 == 0) {
        partials[unit] = sweep_segment<T, Partial>(problem, offsets, begin, end, nullptr);
        continue;
      }
      if (std::exchange(totalled_row, row) != row) {
        total = {};
        for (std::size_t k = 0; k < segments; ++k)
          total = merged(total, partials[unit - unit % segments + k]);
      }
      sweep_segment(problem, offsets, begin, end, &total);
    }
  }
  if (problem.bypass_cache) hwy::FlushStream();
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
