#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device_buffer.hpp>
#include <cannpp/runtime/memory_concepts.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <string_view>
#include <type_traits>

namespace cannpp::inline CANNPP_ABI {

/// A name that lasts as long as the program, so queued work, graphs and reports need not copy it.
struct Literal {
  consteval Literal(const char* literal) noexcept : text{literal} {}

  std::string_view text;
};

/// Contiguous device memory as a kernel's argument, from `reading`, `writing` or `updating`. The kernel may
/// write it unless T is const.
template <Element T, Backend B>
struct KernelMemory {
  std::string_view name;
  AnyView<B> view;
  bool read;
};

namespace detail {

template <class T, class B>
B backend_of(const TensorView<T, B>&);
template <class T, class B>
B backend_of(const DeviceBuffer<T, B>&);

template <class Memory>
using BackendOf = decltype(detail::backend_of(std::declval<Memory&>()));

}  // namespace detail

/// A DeviceBuffer or a TensorView.
template <class Memory>
concept DeviceMemory = requires { typename detail::BackendOf<Memory>; };

/// The kernel only reads `memory`.
template <DeviceMemory Memory, class B = detail::BackendOf<Memory>>
[[nodiscard]] KernelMemory<const detail::ElementOf<Memory>, B> reading(Literal name, Memory&& memory) {
  return {name.text, detail::view_of<B>(memory), true};
}

/// The kernel writes `memory`, and does not depend on what it held.
template <DeviceMemory Memory, class B = detail::BackendOf<Memory>>
  requires WritableMemory<Memory>
[[nodiscard]] KernelMemory<detail::ElementOf<Memory>, B> writing(Literal name, Memory&& memory) {
  return {name.text, detail::view_of<B>(memory), false};
}

/// The kernel reads and writes `memory`.
template <DeviceMemory Memory, class B = detail::BackendOf<Memory>>
  requires WritableMemory<Memory>
[[nodiscard]] KernelMemory<detail::ElementOf<Memory>, B> updating(Literal name, Memory&& memory) {
  return {name.text, detail::view_of<B>(memory), true};
}

}  // namespace cannpp::inline CANNPP_ABI
