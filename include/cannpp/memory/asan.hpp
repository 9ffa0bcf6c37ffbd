#pragma once

#include <cannpp/core/version.hpp>

#include <cstddef>

// Weak, and so null in a process without AddressSanitizer. A macro would not do: a library that was built
// without it can share a pool with one that was, and must unpoison the blocks that it takes.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] int __sanitizer_get_ownership(const volatile void*);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)

namespace cannpp::inline CANNPP_ABI::detail::asan {

inline bool present() noexcept { return __asan_poison_memory_region != nullptr; }

/// Whether AddressSanitizer's heap made this allocation. A device address, or memory that a driver has
/// mapped, may have no shadow to poison.
inline bool watches(const void* allocation) noexcept {
  return present() && __sanitizer_get_ownership(allocation) != 0;
}

/// From now on only the first `usable` of a watched allocation's `bytes` may be touched.
inline void allow_only(const void* allocation, std::size_t usable, std::size_t bytes) noexcept {
  __asan_poison_memory_region(allocation, bytes);
  __asan_unpoison_memory_region(allocation, usable);
}

}  // namespace cannpp::inline CANNPP_ABI::detail::asan
