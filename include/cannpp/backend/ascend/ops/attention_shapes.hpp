#pragma once

#include <cannpp/backend/ascend/route.hpp>
#include <cannpp/backend/ascend/tensor.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/core/rounding.hpp>
#include <cannpp/core/shape.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

// What the two custom softmax operators have in common.
namespace cannpp::inline CANNPP_ABI::ascend::detail {

/// The four axes that they insist on: leading ones are merged, or added.
inline Shape four_axes(const Shape& shape) noexcept {
  return {outer_size(shape, 3), shape.from_back(2), shape.from_back(1), shape.from_back(0)};
}

inline Tensor with_four_axes(const Tensor& tensor) { return tensor.reshaped(four_axes(tensor.shape())); }

/// The length of a row on the chip, where it takes a multiple of 32 bytes.
template <Real T>
constexpr std::int64_t padded(std::int64_t length) noexcept {
  return static_cast<std::int64_t>(
      cannpp::detail::round_up(static_cast<std::size_t>(length), 32 / sizeof(T)));
}

/// The package's own bindings run an unrelated operator before these shapes, which otherwise come out
/// corrupt.
template <Real T>
Obstacle obstacle_in_logits(const Shape& logits) noexcept {
  const Shape shape = four_axes(logits);
  const bool reported = shape == Shape{2, 4, 64, 128} || shape == Shape{2, 4, 128, 128};
  return std::same_as<T, bfloat16> && reported ? "its bf16 results are reported corrupt for this shape" : "";
}

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
