#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device_buffer.hpp>
#include <cannpp/runtime/host_buffer.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <concepts>
#include <iterator>
#include <type_traits>
#include <utility>

namespace cannpp::inline CANNPP_ABI {
namespace detail {

template <class Memory, class B>
inline constexpr bool is_tracked = false;
template <class T, class B>
inline constexpr bool is_tracked<TensorView<T, B>, B> = true;
template <class T, class B>
inline constexpr bool is_tracked<DeviceBuffer<T, B>, B> = true;
template <class T, class B>
inline constexpr bool is_tracked<HostBuffer<T, B>, B> = true;
template <class T, class B>
inline constexpr bool is_tracked<HostSlice<T, B>, B> = true;

/// The elements of a buffer, view or range, const if they may not be written.
template <class Memory>
using ElementOf = std::remove_pointer_t<decltype(std::data(std::declval<Memory&>()))>;

}  // namespace detail

/// A buffer, view or slice of backend B: memory that the library can keep alive for queued work.
template <class Memory, class B>
concept TrackedMemory = detail::is_tracked<std::remove_cvref_t<Memory>, B>;

/// One end of a blocking copy: tracked memory, or any contiguous range on the host.
template <class Memory, class B>
concept CopyableMemory =
    TrackedMemory<Memory, B> || (std::ranges::contiguous_range<Memory> && std::ranges::sized_range<Memory> &&
                                 Element<detail::ElementOf<Memory>>);

template <class Memory>
concept WritableMemory = !std::is_const_v<detail::ElementOf<Memory>>;

/// A copy converts nothing, so both ends hold one type.
template <class Target, class Source>
concept WritableFrom =
    std::same_as<detail::ElementOf<Target>, std::remove_const_t<detail::ElementOf<Source>>>;

namespace detail {

template <Backend B, TrackedMemory<B> Memory>
const AnyView<B>& view_of(const Memory& memory) noexcept {
  if constexpr (std::derived_from<Memory, AnyView<B>>) {
    return memory;
  } else {
    return Internals::whole(memory);
  }
}

}  // namespace detail

/// Any buffer, view or slice, as `Stream::submit_native` lists them.
template <Backend B>
struct MemoryUse {
  MemoryUse(AnyView<B> any) noexcept : view{std::move(any)} {}

  template <TrackedMemory<B> Memory>
  MemoryUse(Memory&& memory) noexcept
      : view{WritableMemory<Memory> ? detail::view_of<B>(memory) : detail::view_of<B>(memory).read_only()} {}

  AnyView<B> view;
};

}  // namespace cannpp::inline CANNPP_ABI
