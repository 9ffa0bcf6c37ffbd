#pragma once

#include <cannpp/core/layout.hpp>
#include <cannpp/core/shape.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// Calls `visit(offset)` for each position in the first `axes` axes, in row-major order.
template <std::invocable<std::size_t> Visit>
void for_each_offset(const Layout& layout, std::size_t axes, const Visit& visit, std::size_t axis = 0,
                     std::int64_t offset = 0) {
  if (axis == axes) return visit(static_cast<std::size_t>(offset));
  for (std::int64_t index = 0; index < layout.shape()[axis]; ++index) {
    for_each_offset(layout, axes, visit, axis + 1, offset + index * layout.strides()[axis]);
  }
}

/// How a tensor with any strides gets to the host by plain copies: in equal pieces, laid end to end. A small
/// gap is copied along and a wide one left out, so a column of a huge matrix costs what a column should.
class Snapshot {
 public:
  Snapshot(const Layout& layout, std::size_t element_size) : size_{element_size}, staged_{layout} {
    if (layout.size() == 0) return;
    std::vector<std::size_t> axes;  // Those that lead anywhere, by stride.
    for (std::size_t axis = 0; axis < layout.shape().size(); ++axis) {
      if (layout.shape()[axis] > 1 && layout.strides()[axis] > 0) axes.push_back(axis);
    }
    std::ranges::sort(axes, {}, [&](std::size_t axis) { return layout.strides()[axis]; });
    const std::size_t inner = choose_piece(layout, axes);

    Shape extents;
    Shape steps;
    for (std::size_t index = axes.size(); index-- > inner;) {
      extents.push_back(layout.shape()[axes[index]]);
      steps.push_back(layout.strides()[axes[index]]);
    }
    pieces_ = {extents, steps};

    Shape strides = layout.strides();
    auto stride = static_cast<std::int64_t>(piece_);
    for (std::size_t index = inner; index < axes.size(); ++index) {
      strides[axes[index]] = stride;
      stride *= layout.shape()[axes[index]];
    }
    staged_ = {layout.shape(), strides};
  }

  [[nodiscard]] const Shape& shape() const noexcept { return staged_.shape(); }
  [[nodiscard]] std::size_t size() const noexcept { return staged_.size(); }
  [[nodiscard]] std::size_t staged_bytes() const noexcept { return pieces_.size() * piece_ * size_; }
  [[nodiscard]] std::size_t dense_bytes() const noexcept { return staged_.size() * size_; }

  /// Whether the staged bytes are the tensor in row-major order already.
  [[nodiscard]] bool dense() const noexcept { return staged_.contiguous(); }

  /// Calls `copy(source offset, staging offset, count)`, all in bytes.
  void for_each_piece(const std::invocable<std::size_t, std::size_t, std::size_t> auto& copy) const {
    if (piece_ == 0) return;
    std::size_t staged = 0;
    for_each_offset(pieces_, pieces_.shape().size(), [&](std::size_t offset) {
      copy(offset * size_, staged, piece_ * size_);
      staged += piece_ * size_;
    });
  }

  /// Puts the elements in row-major order, unless they are `dense`.
  void gather(const std::byte* staged, std::byte* out) const {
    const std::size_t rank = shape().size();
    const bool whole_rows = staged_.strides()[rank - 1] == 1;
    const std::size_t run = size_ * static_cast<std::size_t>(whole_rows ? shape()[rank - 1] : 1);
    for_each_offset(staged_, whole_rows ? rank - 1 : rank, [&](std::size_t offset) {
      std::memcpy(out, staged + offset * size_, run);
      out += run;
    });
  }

 private:
  /// Sets the cheapest size of a piece, and returns how many of `axes` it spans.
  std::size_t choose_piece(const Layout& layout, const std::vector<std::size_t>& axes) {
    constexpr double bytes_per_call = 16384;  // What a bus moves in the time that it takes to queue a copy.
    double pieces = 1;
    for (const std::size_t axis : axes) pieces *= static_cast<double>(layout.shape()[axis]);
    double least = std::numeric_limits<double>::infinity();
    std::size_t best = 0;
    std::size_t span = 1;
    for (std::size_t inner = 0;; ++inner) {
      if (const double cost = pieces * (static_cast<double>(span * size_) + bytes_per_call); cost < least) {
        least = cost;
        best = inner;
        piece_ = span;
      }
      if (inner == axes.size()) return best;
      const std::int64_t extent = layout.shape()[axes[inner]];
      span += static_cast<std::size_t>((extent - 1) * layout.strides()[axes[inner]]);
      pieces /= static_cast<double>(extent);
    }
  }

  std::size_t size_;
  std::size_t piece_ = 0;   // In elements.
  Layout pieces_{Shape{}};  // Where each starts in the source.
  Layout staged_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
