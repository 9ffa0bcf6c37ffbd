#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/core/shape.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace cannpp::inline CANNPP_ABI {

/// Where a tensor's elements lie, counted in elements. No offset inside a Layout overflows.
class Layout {
 public:
  /// Row-major, without gaps.
  explicit Layout(const Shape& shape) : shape_{shape}, strides_{shape} {
    std::int64_t stride = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      strides_[axis] = stride;
      stride = multiply_add(stride, std::max<std::int64_t>(shape[axis], 1), 0);
    }
    measure();
  }

  Layout(const Shape& shape, const Shape& strides) : shape_{shape}, strides_{strides} {
    if (strides.size() != shape.size()) refuse("shape {} and strides {} differ in rank", shape, strides);
    measure();
  }

  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] const Shape& strides() const noexcept { return strides_; }

  /// The number of elements.
  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(size_); }

  /// The distance from the first element to just past the last.
  [[nodiscard]] std::size_t span() const noexcept { return static_cast<std::size_t>(span_); }

  /// Whether the elements lie in row-major order without gaps.
  [[nodiscard]] bool contiguous() const noexcept { return contiguous_; }

  /// The stride of an axis counted from the back, or 0 where broadcasting would repeat the tensor.
  [[nodiscard]] std::int64_t broadcast_stride(std::size_t axis) const noexcept {
    return shape_.from_back(axis) == 1 ? 0 : strides_.from_back(axis);
  }

 private:
  [[nodiscard]] std::int64_t multiply_add(std::int64_t a, std::int64_t b, std::int64_t c) const {
    constexpr std::int64_t small = std::int64_t{1} << 31;  // Spares the usual case a division.
    if ((a | b | c) >= small && b != 0 && a > (std::numeric_limits<std::int64_t>::max() - c) / b) {
      refuse("the size of shape {} overflows 64 bits", shape_);
    }
    return a * b + c;
  }

  void measure() {
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
      const std::int64_t extent = shape_[axis];
      const std::int64_t stride = strides_[axis];
      if (extent < 0) refuse("shape {} has an extent that is negative or overflows", shape_);
      if (stride < 0) refuse("strides {} include a negative one", strides_);
      if (extent > 1) {
        contiguous_ = contiguous_ && stride == size_;
        span_ = multiply_add(extent - 1, stride, span_);
      }
      size_ = multiply_add(size_, extent, 0);
    }
    if (size_ == 0) {
      span_ = 0;
      contiguous_ = true;
    }
  }

  Shape shape_;
  Shape strides_;
  std::int64_t size_ = 1;
  std::int64_t span_ = 1;
  bool contiguous_ = true;
};

}  // namespace cannpp::inline CANNPP_ABI
