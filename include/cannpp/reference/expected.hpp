#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/core/half.hpp>
#include <cannpp/core/layout.hpp>
#include <cannpp/core/shape.hpp>

#include <algorithm>
#include <cmath>
#include <complex>
#include <concepts>
#include <cstddef>
#include <iterator>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

namespace cannpp::inline CANNPP_ABI::reference {

/// A row-major tensor on the host, widened to float64.
template <class Value>
struct Array {
  template <std::ranges::input_range Range>
    requires std::constructible_from<Value, std::ranges::range_value_t<Range>>
  Array(const Range& elements, const Shape& extents) : shape{extents} {
    if constexpr (std::ranges::sized_range<const Range>) values.reserve(std::ranges::size(elements));
    for (const auto& element : elements) values.push_back(static_cast<Value>(element));
    if (values.size() != Layout{shape}.size())
      refuse("{} elements do not fill shape {}", values.size(), shape);
  }

  /// The element that broadcasting puts at flat position `index` of a tensor of shape `target`.
  [[nodiscard]] Value at(std::size_t index, const Shape& target) const noexcept {
    if (shape == target) return values[index];
    std::size_t offset = 0;
    for (std::size_t axis = 0, stride = 1; axis < shape.size(); ++axis) {
      const auto own = static_cast<std::size_t>(shape.from_back(axis));
      const auto extent = static_cast<std::size_t>(target.from_back(axis));
      if (own != 1) offset += index % extent * stride;
      stride *= own;
      index /= extent;
    }
    return values[offset];
  }

  void require_broadcast_to(const Shape& target) const {
    if (!broadcasts_to(shape, target)) refuse("shape {} does not broadcast to shape {}", shape, target);
  }

  Shape shape;
  std::vector<Value> values;
};

using Tensor = Array<double>;
using ComplexTensor = Array<std::complex<double>>;

/// Joins separate real and imaginary planes.
template <std::ranges::random_access_range Plane>
std::vector<std::complex<double>> interleave(const Plane& real, const Plane& imaginary) {
  if (std::size(real) != std::size(imaginary)) {
    refuse("the planes have {} and {} elements", std::size(real), std::size(imaginary));
  }
  std::vector<std::complex<double>> joined(std::size(real));
  for (std::size_t index = 0; index < joined.size(); ++index) joined[index] = {real[index], imaginary[index]};
  return joined;
}

namespace detail {

/// Half the spacing of T's values around `magnitude`: what one rounding to a 16-bit type may add.
template <class T>
double rounding_allowance(double magnitude) noexcept {
  const int exponent = std::ilogb(std::max(magnitude, 1e-300));
  if (std::same_as<T, float16>) return std::ldexp(1.0, std::max(exponent, -14) - 11);
  if (std::same_as<T, bfloat16>) return std::ldexp(1.0, std::max(exponent, -126) - 8);
  return 0;
}

inline std::string to_text(double value) { return fmt::format("{}", value); }
inline std::string to_text(std::complex<double> value) {
  return fmt::format("{}{:+}i", value.real(), value.imag());
}

}  // namespace detail

/// An operator's float64 result, and how far from it each element of the library's may be.
template <class Value>
struct Expected {
  std::vector<Value> values;
  std::vector<double> bounds;

  void reserve(std::size_t count) {
    values.reserve(count);
    bounds.reserve(count);
  }

  /// Describes the first element outside its bound, or gives nothing if there is none. A 16-bit `actual` is
  /// allowed one more rounding, and NaN matches only NaN.
  template <std::ranges::random_access_range Range>
  [[nodiscard]] std::optional<std::string> mismatch(const Range& actual) const {
    if (std::size(actual) != values.size()) {
      return fmt::format("there are {} elements instead of {}", std::size(actual), values.size());
    }
    for (std::size_t index = 0; index < values.size(); ++index) {
      const auto got = static_cast<Value>(actual[index]);
      const Value wanted = values[index];
      const bool both_nan = got != got && wanted != wanted;  // NOLINT(misc-redundant-expression)
      if (got == wanted || both_nan) continue;
      const double error = std::abs(got - wanted);
      const double bound = bounds[index];
      if (error <= bound) continue;
      using Stored = std::ranges::range_value_t<Range>;
      if (error <= bound + detail::rounding_allowance<Stored>(std::abs(wanted) + bound)) continue;
      return fmt::format("element {} is {} instead of {}, off by more than {}", index, detail::to_text(got),
                         detail::to_text(wanted), bound);
    }
    return std::nullopt;
  }
};

}  // namespace cannpp::inline CANNPP_ABI::reference
