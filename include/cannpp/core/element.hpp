#pragma once

#include <cannpp/core/half.hpp>

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace cannpp::inline CANNPP_ABI {

/// What a buffer or view may hold: anything that survives a bytewise copy to a device.
template <class T>
concept Element = std::is_trivially_copyable_v<T> && !std::is_volatile_v<T> && alignof(T) <= 64;

/// The types of the softmax operators.
template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, float16> || std::same_as<T, bfloat16>;

enum class ElementKind : std::uint8_t {
  opaque,
  boolean,
  signed_integer,
  unsigned_integer,
  ieee_float,
  brain_float,
  complex,
};

/// An element type known at run time.
struct ElementType {
  ElementKind kind;
  std::uint32_t size;  ///< In bytes.

  friend bool operator==(ElementType, ElementType) = default;
};

namespace detail {

template <class T>
consteval ElementKind element_kind() {
  if (std::same_as<T, bool>) return ElementKind::boolean;
  if (std::signed_integral<T>) return ElementKind::signed_integer;
  if (std::unsigned_integral<T> || std::same_as<T, std::byte>) return ElementKind::unsigned_integer;
  if (std::floating_point<T> || std::same_as<T, float16>) return ElementKind::ieee_float;
  if (std::same_as<T, bfloat16>) return ElementKind::brain_float;
  if (std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>) {
    return ElementKind::complex;
  }
  return ElementKind::opaque;
}

}  // namespace detail

template <Element T>
inline constexpr ElementType element_type{detail::element_kind<std::remove_const_t<T>>(), sizeof(T)};

}  // namespace cannpp::inline CANNPP_ABI
