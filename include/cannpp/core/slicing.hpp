#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/core/layout.hpp>
#include <cannpp/core/shape.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

// Layouts of the parts and rearrangements of a tensor. None of them moves an element.
namespace cannpp::inline CANNPP_ABI::detail {

/// An axis, position or count. Any integer converts to it, and a huge one never turns negative.
struct AnyInteger {
  template <std::integral Integer>
  constexpr AnyInteger(Integer number) noexcept
      : value{std::in_range<std::int64_t>(number) ? static_cast<std::int64_t>(number) : INT64_MAX} {}

  std::int64_t value;
};

struct Part {
  Layout layout;
  std::int64_t offset = 0;  ///< In elements, from the start of the whole.
};

/// A negative axis counts from the back.
inline std::size_t axis_of(const Shape& shape, AnyInteger axis) {
  const auto rank = static_cast<std::int64_t>(shape.size());
  if (axis.value < -rank || axis.value >= rank) refuse("shape {} has no axis {}", shape, axis.value);
  return static_cast<std::size_t>(axis.value < 0 ? axis.value + rank : axis.value);
}

inline Part sliced(const Layout& whole, AnyInteger along, AnyInteger first, AnyInteger count,
                   AnyInteger step) {
  Shape shape = whole.shape();
  Shape strides = whole.strides();
  const std::size_t axis = axis_of(shape, along);
  if (step.value < 1) refuse("the step is {}, but must be positive", step.value);
  const std::int64_t room = first.value < 0 ? -1 : shape[axis] - first.value;
  if (room < 0 || count.value < 0 || count.value > (room == 0 ? 0 : (room - 1) / step.value + 1)) {
    refuse("{} positions from {} in steps of {} do not fit axis {} of shape {}", count.value, first.value,
           step.value, axis, shape);
  }
  // An empty part stays at the start, since the place of its first element may lie outside the memory.
  const std::int64_t offset = count.value > 0 && whole.size() > 0 ? first.value * strides[axis] : 0;
  shape[axis] = count.value;
  if (count.value > 1) strides[axis] *= step.value;
  return {Layout{shape, strides}, offset};
}

inline Part selected(const Layout& whole, AnyInteger along, AnyInteger position) {
  const std::size_t dropped = axis_of(whole.shape(), along);
  if (position.value < 0 || position.value >= whole.shape()[dropped]) {
    refuse("axis {} of shape {} has no position {}", dropped, whole.shape(), position.value);
  }
  Shape shape;
  Shape strides;
  for (std::size_t axis = 0; axis < whole.shape().size(); ++axis) {
    if (axis == dropped) continue;
    shape.push_back(whole.shape()[axis]);
    strides.push_back(whole.strides()[axis]);
  }
  return {Layout{shape, strides}, whole.size() > 0 ? position.value * whole.strides()[dropped] : 0};
}

inline Part transposed(const Layout& whole, AnyInteger one, AnyInteger other) {
  Shape shape = whole.shape();
  Shape strides = whole.strides();
  const std::size_t first = axis_of(shape, one);
  const std::size_t second = axis_of(shape, other);
  std::swap(shape[first], shape[second]);
  std::swap(strides[first], strides[second]);
  return {Layout{shape, strides}};
}

/// The same elements in the same row-major order. Each new axis is cut from a run of old ones that step
/// evenly; one that would reach across a gap has no stride.
inline Part reshaped(const Layout& whole, const Shape& shape) {
  const Layout dense{shape};
  if (dense.size() != whole.size()) {
    refuse("shape {} has {} elements, but shape {} has {}", shape, dense.size(), whole.shape(), whole.size());
  }
  if (whole.contiguous()) return {dense};

  Shape strides = dense.strides();
  std::size_t back = 0;   // The next old axis, counted from the last.
  std::int64_t left = 1;  // The positions of the present run that no new axis has taken,
  std::int64_t step = 1;  // and the distance between them.
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (left % shape[axis] != 0) {
      const std::int64_t extent = whole.shape().from_back(back);
      const std::int64_t stride = whole.strides().from_back(back++);
      if (extent == 1) continue;
      if (left == 1) step = stride;
      if (stride % left != 0 || stride / left != step) {
        refuse("shape {} with strides {} cannot become shape {} without a copy", whole.shape(),
               whole.strides(), shape);
      }
      left *= extent;
    }
    strides[axis] = step;
    left /= shape[axis];
    if (left > 1) step *= shape[axis];
  }
  return {Layout{shape, strides}};
}

}  // namespace cannpp::inline CANNPP_ABI::detail
