#pragma once

#include <cannpp/core/version.hpp>

#include <cstddef>

namespace cannpp::inline CANNPP_ABI::detail {

constexpr std::size_t divide_up(std::size_t count, std::size_t divisor) noexcept {
  return (count + divisor - 1) / divisor;
}

constexpr std::size_t round_up(std::size_t count, std::size_t multiple) noexcept {
  return divide_up(count, multiple) * multiple;
}

}  // namespace cannpp::inline CANNPP_ABI::detail
