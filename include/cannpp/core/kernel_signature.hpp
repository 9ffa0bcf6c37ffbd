#pragma once

#include <cannpp/core/element.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace cannpp::inline CANNPP_ABI {

/// What a kernel in a binary may take: a pointer to device memory, which it may write unless the elements are
/// const, or a value that is copied bytewise.
template <class T>
concept KernelParameterType =
    Element<std::remove_pointer_t<T>> && !std::is_pointer_v<std::remove_pointer_t<T>>;

/// One parameter of a kernel, known at run time.
struct KernelParameter {
  enum class Role : std::uint8_t { value, read, written };

  Role role;
  ElementType type;  ///< Of the value, or of the elements pointed at.
  std::uint32_t alignment;

  [[nodiscard]] constexpr bool is_pointer() const noexcept { return role != Role::value; }

  /// The bytes that the kernel receives.
  [[nodiscard]] constexpr std::size_t size() const noexcept {
    return is_pointer() ? sizeof(void*) : type.size;
  }

  friend bool operator==(const KernelParameter&, const KernelParameter&) = default;
};

template <KernelParameterType T>
inline constexpr KernelParameter kernel_parameter{!std::is_pointer_v<T> ? KernelParameter::Role::value
                                                  : std::is_const_v<std::remove_pointer_t<T>>
                                                      ? KernelParameter::Role::read
                                                      : KernelParameter::Role::written,
                                                  element_type<std::remove_pointer_t<T>>, alignof(T)};

/// Hidden, or GCC would make it a unique symbol, and a shared object that has one is never unloaded.
template <KernelParameterType... Parameters>
[[gnu::visibility("hidden")]] inline constexpr std::array<KernelParameter, sizeof...(Parameters)>
    kernel_signature{kernel_parameter<Parameters>...};

/// One argument of a launch: device memory, or a value on the host that lives only during the call.
struct KernelArgument {
  KernelParameter parameter;
  std::string_view name;  ///< A literal. Empty for a value.
  void* data;
  std::size_t bytes;

  /// Where the `parameter.size()` bytes lie that the kernel receives.
  [[nodiscard]] const void* passed() const noexcept {
    return parameter.is_pointer() ? static_cast<const void*>(&data) : data;
  }
};

}  // namespace cannpp::inline CANNPP_ABI
