#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/device.hpp>

#include <atomic>

namespace cannpp::inline CANNPP_ABI {
namespace detail {

/// Stands in for the native store on a backend that has none.
template <Backend B>
std::atomic<bool>& stored_option(ProcessOption option) noexcept {
  static std::atomic<bool> deterministic{false};
  static std::atomic<bool> debug_kernel{false};
  return option == ProcessOption::deterministic ? deterministic : debug_kernel;
}

}  // namespace detail

/// Options are off until set. Any thread may call.
template <Backend B>
[[nodiscard]] bool process_option(ProcessOption option, Where where = Where::current()) {
  return detail::located({"process_option", where}, [&] {
    if constexpr (KeepsOptions<B>) {
      return B::process_option(option);
    } else {
      return detail::stored_option<B>(option).load();
    }
  });
}

/// Applies to operators planned from now on, on all of B's devices.
template <Backend B>
void set_process_option(ProcessOption option, bool enabled, Where where = Where::current()) {
  detail::located({"set_process_option", where}, [&] {
    if constexpr (KeepsOptions<B>) {
      B::set_process_option(option, enabled);
    } else {
      detail::stored_option<B>(option) = enabled;
    }
  });
}

}  // namespace cannpp::inline CANNPP_ABI
