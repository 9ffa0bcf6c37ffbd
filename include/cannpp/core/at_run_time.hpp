#pragma once

#include <cannpp/core/version.hpp>

#include <concepts>

namespace cannpp::inline CANNPP_ABI::detail {

/// A default for a member of an operator's arguments. If one member is a constant, GCC first clears the whole
/// aggregate, views and all, which takes a sixth of a small call's time.
template <std::copyable T>
T at_run_time(T value) noexcept {
  return value;
}

}  // namespace cannpp::inline CANNPP_ABI::detail
