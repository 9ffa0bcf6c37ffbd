#pragma once

#include <cannpp/core/error.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <source_location>
#include <string>

namespace cannpp::inline CANNPP_ABI {

inline constexpr std::size_t max_rank = 8;

/// One number per axis: a tensor's extents, or its strides.
class Shape {
 public:
  using value_type = std::int64_t;

  /// From a braced list, whose integers may differ in type.
  template <std::integral... Extent>
    requires(sizeof...(Extent) <= max_rank)
  constexpr Shape(Extent... extents) noexcept
      : values_{static_cast<std::int64_t>(extents)...}, size_{sizeof...(Extent)} {}

  /// From a range of integers, for a rank known at run time.
  template <std::ranges::input_range Range>
    requires(std::integral<std::ranges::range_value_t<Range>> &&
             !std::same_as<std::remove_cvref_t<Range>, Shape>)
  Shape(Range&& extents, std::source_location where = std::source_location::current()) {
    detail::located({"Shape", where}, [&] {
      for (const auto extent : extents) push_back(static_cast<std::int64_t>(extent));
    });
  }

  void push_back(std::int64_t value) {
    if (size_ == max_rank) refuse("more than {} axes, starting with {}", max_rank, format_as(*this));
    values_[size_++] = value;
  }

  [[nodiscard]] constexpr std::size_t size() const noexcept { return size_; }
  [[nodiscard]] constexpr bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] constexpr const std::int64_t* data() const noexcept { return values_.data(); }
  [[nodiscard]] constexpr const std::int64_t* begin() const noexcept { return data(); }
  [[nodiscard]] constexpr const std::int64_t* end() const noexcept { return data() + size_; }
  [[nodiscard]] constexpr std::int64_t operator[](std::size_t axis) const noexcept { return values_[axis]; }
  [[nodiscard]] constexpr std::int64_t& operator[](std::size_t axis) noexcept { return values_[axis]; }

  /// Counts from the last axis, which is 0, as broadcasting does. Past the first axis the extent is 1.
  [[nodiscard]] constexpr std::int64_t from_back(std::size_t axis) const noexcept {
    return axis < size_ ? values_[size_ - 1 - axis] : 1;
  }

  friend bool operator==(const Shape&, const Shape&) = default;

  friend std::string format_as(const Shape& shape) {
    std::string text{'['};
    for (const std::int64_t value : shape) text += fmt::format("{}{}", text.size() > 1 ? "," : "", value);
    return text += ']';
  }

 private:
  std::array<std::int64_t, max_rank> values_{};
  std::size_t size_ = 0;
};

/// NumPy's rule: axes line up from the back, and each of `from` is 1 or equals its partner.
[[nodiscard]] constexpr bool broadcasts_to(const Shape& from, const Shape& to) noexcept {
  if (from.size() > to.size()) return false;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from.from_back(axis) != 1 && from.from_back(axis) != to.from_back(axis)) return false;
  }
  return true;
}

}  // namespace cannpp::inline CANNPP_ABI

// A full specialisation, since <fmt/ranges.h> would otherwise lay claim to the type as well.
template <>
struct fmt::formatter<cannpp::Shape> : formatter<string_view> {
  auto format(const cannpp::Shape& shape, format_context& context) const {
    return formatter<string_view>::format(format_as(shape), context);
  }
};
