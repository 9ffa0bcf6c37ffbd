#pragma once

#include <cannpp/core/layout.hpp>
#include <cannpp/core/shape.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace cannpp::inline CANNPP_ABI::detail {

/// The order in which a kernel visits N tensors that broadcast to one shape. Axes that every tensor steps
/// over evenly are merged, so contiguous tensors of any rank become one long run.
template <std::size_t N>
class Walk {
 public:
  using Offsets = std::array<std::size_t, N>;

  struct Axis {
    std::size_t extent;
    Offsets steps;
  };

  /// Visits all axes of `shape` but the last `inner_axes`. A null layout stands still. With no inner axes,
  /// the steps within a run are 0 or 1.
  Walk(const Shape& shape, std::size_t inner_axes, const std::array<const Layout*, N>& layouts) noexcept {
    axes_[0].extent = 1;
    for (std::size_t k = 0; k < N; ++k) axes_[0].steps[k] = layouts[k] != nullptr ? 1 : 0;
    for (std::size_t back = inner_axes; back < shape.size(); ++back) {
      Axis axis{static_cast<std::size_t>(shape.from_back(back)), {}};
      if (axis.extent == 1) continue;
      Axis& inner = axes_[rank_ - 1];
      bool continues = true;
      bool dense = true;
      for (std::size_t k = 0; k < N; ++k) {
        if (layouts[k] != nullptr)
          axis.steps[k] = static_cast<std::size_t>(layouts[k]->broadcast_stride(back));
        continues = continues && axis.steps[k] == inner.steps[k] * inner.extent;
        dense = dense && axis.steps[k] <= 1;
      }
      if (continues) {
        inner.extent *= axis.extent;
      } else if (inner.extent == 1 && (dense || inner_axes > 0)) {
        inner = axis;
      } else {
        axes_[rank_++] = axis;
      }
    }
  }

  /// The merged axes, innermost first. There is at least one.
  [[nodiscard]] std::span<const Axis> axes() const noexcept { return {axes_.data(), rank_}; }

  /// Each tensor's distance from one position of a run to the next.
  [[nodiscard]] const Offsets& steps() const noexcept { return axes_[0].steps; }

  /// Moves through the positions from `begin` to `end`.
  class Cursor {
   public:
    Cursor(const Walk& walk, std::size_t begin, std::size_t end) noexcept : walk_{walk}, left_{end - begin} {
      for (std::size_t axis = 0; begin > 0; ++axis) {
        const std::size_t extent = walk.axes_[axis].extent;
        move(axis, begin % extent);
        begin /= extent;
      }
    }

    [[nodiscard]] bool done() const noexcept { return left_ == 0; }

    /// In elements, from each tensor's start.
    [[nodiscard]] const Offsets& offsets() const noexcept { return offsets_; }

    /// How many positions from here on are evenly spaced by `steps()`.
    [[nodiscard]] std::size_t run() const noexcept {
      return std::min(left_, walk_.axes_[0].extent - index_[0]);
    }

    /// By at most `run()`.
    void advance(std::size_t count) noexcept {
      left_ -= count;
      if (done()) return;
      move(0, count);
      for (std::size_t axis = 0; index_[axis] == walk_.axes_[axis].extent; ++axis) {
        move(axis, 0 - index_[axis]);
        move(axis + 1, 1);
      }
    }

   private:
    void move(std::size_t axis, std::size_t by) noexcept {
      index_[axis] += by;
      for (std::size_t k = 0; k < N; ++k) offsets_[k] += by * walk_.axes_[axis].steps[k];
    }

    const Walk& walk_;
    std::size_t left_;
    std::array<std::size_t, max_rank> index_{};
    Offsets offsets_{};
  };

 private:
  std::size_t rank_ = 1;
  std::array<Axis, max_rank> axes_;  // Innermost first.
};

}  // namespace cannpp::inline CANNPP_ABI::detail
