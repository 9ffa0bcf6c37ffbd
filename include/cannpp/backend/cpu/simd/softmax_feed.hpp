#pragma once

#include <cannpp/backend/cpu/job.hpp>
#include <cannpp/core/walk.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

// FusedBiasSoftmax for wide rows: how a thread feeds its share of the rows through the pipeline. There are no
// vectors here, so one copy serves every instruction set.
namespace cannpp::inline CANNPP_ABI::cpu::detail {

using cannpp::detail::Walk;

template <class T>
struct SoftmaxProblem;

/// `count` evenly spaced rows at one stage. A stage with no rows is skipped.
struct Batch {
  Walk<4>::Offsets offsets{};  // Of the first row, in x, the biases and y.
  std::size_t count = 0;
};

/// The batches at the three stages, and what passes between them. Row r of a batch has entry r of the arrays.
template <class T>
struct Pipeline {
  Batch gathering, exponentiating, writing;
  float* edge;    // Holds the rows being written, and takes those being gathered as it empties.
  float* middle;  // Holds the rows being exponentiated.
  float maxima[SoftmaxProblem<T>::most_batch_rows];
  float scales[SoftmaxProblem<T>::most_batch_rows];
};

/// Takes each batch through its stage, over `width` columns, and moves them all on by one. Afterwards
/// `maxima` belongs to the batch that was gathered, and `scales` holds the sums of the one that was
/// exponentiated.
template <class T>
using Advance = void (*)(const SoftmaxProblem<T>&, Pipeline<T>&, std::size_t width);

/// Reads and writes memory once. Rows wider than a tile have their two buffers in `workspace`.
template <class T>
[[gnu::noinline]] void feed_rows(const SoftmaxProblem<T>& problem, void* workspace, Share& share,
                                 Advance<T> advance) noexcept {
  using Problem = SoftmaxProblem<T>;
  alignas(64) float on_stack[2 * Problem::buffer_floats(0)];
  const std::size_t floats = Problem::buffer_floats(problem.width);
  float* const buffers =
      problem.width <= Problem::tile ? on_stack : static_cast<float*>(workspace) + share.lane() * 2 * floats;
  Pipeline<T> pipeline{{}, {}, {}, buffers, buffers + floats, {}, {}};

  const auto step = [&] {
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
}

template <class Partial>
Partial merged(const Partial& a, const Partial& b) {
  const float max = std::max(a.max, b.max);
  const double top = max;
  return {a.sum * std::exp(double{a.max} - top) + b.sum * std::exp(double{b.max} - top), max};
}

/// Takes a stretch of a long row through the pipeline, a tile at a time. Without `whole_row` it returns the
/// stretch's part of the normalisation; with it, it writes the stretch.
template <class T, class Partial = typename SoftmaxProblem<T>::Partial>
Partial sweep_segment(const SoftmaxProblem<T>& problem, Walk<4>::Offsets offsets, std::size_t begin,
                      std::size_t end, const Partial* whole_row, Advance<T> advance) {
  using Problem = SoftmaxProblem<T>;
  alignas(64) float buffers[2][Problem::buffer_floats(0)];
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
[[gnu::noinline]] void feed_long_rows(const SoftmaxProblem<T>& problem, void* workspace, Share& share,
                                      Advance<T> advance) noexcept {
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
        partials[unit] = sweep_segment<T, Partial>(problem, offsets, begin, end, nullptr, advance);
        continue;
      }
      if (std::exchange(totalled_row, row) != row) {
        total = {};
        for (std::size_t k = 0; k < segments; ++k)
          total = merged(total, partials[unit - unit % segments + k]);
      }
      sweep_segment(problem, offsets, begin, end, &total, advance);
    }
  }
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
