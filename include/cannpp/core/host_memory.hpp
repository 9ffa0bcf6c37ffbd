#pragma once

#include <cannpp/core/version.hpp>

#include <unistd.h>

#include <cstddef>

namespace cannpp::inline CANNPP_ABI::detail {

/// What is installed in the host.
inline std::size_t physical_memory_bytes() noexcept {
  return static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
}

}  // namespace cannpp::inline CANNPP_ABI::detail
