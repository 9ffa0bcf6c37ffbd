#pragma once

#include <cannpp/core/version.hpp>

#include <bit>
#include <cstdint>

namespace cannpp::inline CANNPP_ABI {
namespace detail {

/// `value / 2^shift`, rounded to nearest even. Integer arithmetic, so the floating-point mode has no say.
constexpr std::uint32_t shift_right_rounded(std::uint32_t value, std::uint32_t shift) noexcept {
  const std::uint32_t odd = (value >> shift) & 1U;
  return (value + (1U << (shift - 1)) - 1 + odd) >> shift;
}

inline constexpr std::uint32_t float_sign = 0x8000'0000;
inline constexpr std::uint32_t float_infinity = 0x7F80'0000;

/// IEEE 754 binary16: 5 exponent bits and 10 fraction bits.
struct Binary16 {
  static constexpr std::uint32_t infinity = 0x7C00;
  static constexpr std::uint32_t rebias = (127U - 15U) << 23;

  static constexpr std::uint32_t encode(std::uint32_t magnitude) noexcept {
    if (magnitude > float_infinity) return infinity | 0x200U;
    const std::uint32_t exponent = magnitude >> 23;
    if (exponent > 127 + 15) return infinity;
    if (exponent >= 127 - 14) return shift_right_rounded(magnitude - rebias, 13);
    if (exponent < 127 - 25) return 0;
    return shift_right_rounded((magnitude & 0x7F'FFFFU) | 0x80'0000U, 126 - exponent);
  }

  static constexpr std::uint32_t decode(std::uint32_t magnitude) noexcept {
    if (magnitude >= infinity) return float_infinity | (magnitude << 13);
    if (magnitude >= 0x400) return (magnitude << 13) + rebias;
    return std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
};

/// The upper half of a float: 8 exponent bits and 7 fraction bits.
struct Brain16 {
  static constexpr std::uint32_t encode(std::uint32_t magnitude) noexcept {
    return magnitude > float_infinity ? 0x7FC0 : shift_right_rounded(magnitude, 16);
  }

  static constexpr std::uint32_t decode(std::uint32_t magnitude) noexcept { return magnitude << 16; }
};

/// A two-byte storage type. Narrowing is explicit and rounds to nearest even; widening is exact and implicit.
template <class Format>
class Half {
 public:
  Half() = default;

  constexpr explicit Half(float value) noexcept {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    bits_ = static_cast<std::uint16_t>(((wide & float_sign) >> 16) | Format::encode(wide & ~float_sign));
  }

  constexpr operator float() const noexcept {
    const std::uint32_t narrow = bits_;
    return std::bit_cast<float>(((narrow << 16) & float_sign) | Format::decode(narrow & 0x7FFFU));
  }

 private:
  std::uint16_t bits_;
};

}  // namespace detail

using float16 = detail::Half<detail::Binary16>;
using bfloat16 = detail::Half<detail::Brain16>;

}  // namespace cannpp::inline CANNPP_ABI
