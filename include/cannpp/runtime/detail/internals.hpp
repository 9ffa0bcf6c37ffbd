#pragma once

#include <cannpp/core/error.hpp>

#include <string_view>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// The one friend of the public handles, through which the library's parts reach each other's state.
struct Internals {
  template <class Handle>
  static const auto& of(const Handle& handle) noexcept {
    return handle.state_;
  }

  /// The same, refusing a handle that was moved from.
  template <class Handle>
  static const auto& of(const Handle& handle, std::string_view noun, const CallSite& site) {
    if (!handle.state_) located(site, [&] { refuse("the {} was moved from", noun); });
    return handle.state_;
  }

  /// The pointer through which a new handle should keep `device` open.
  template <class Device>
  static const auto& home(const Device& device, const CallSite& site) {
    const auto& state = of(device, "device", site);
    return device.shares_ ? device.shares_->own() : state;
  }

  /// The flat view inside a buffer or slice.
  template <class Buffer>
  static const auto& whole(const Buffer& buffer) noexcept {
    return buffer.whole_;
  }

  /// Where a view starts. Unlike `native()`, this does not count as handing the pointer out.
  template <class View>
  static void* address(const View& view) noexcept {
    return view.state_ ? view.data_ : nullptr;
  }

  template <class Handle, class... Parts>
  static Handle make(Parts&&... parts) {
    return Handle(std::forward<Parts>(parts)...);
  }
};

}  // namespace cannpp::inline CANNPP_ABI::detail
