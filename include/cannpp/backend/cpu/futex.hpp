#pragma once

// Sleeping on a word of memory, which other processes may have mapped too.

#include <cannpp/core/timeout.hpp>

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <climits>
#include <cstdint>
#include <ctime>

namespace cannpp::inline CANNPP_ABI::cpu::detail {

static_assert(std::endian::native == std::endian::little, "a futex is taken to be the low half of a word");

inline void wake_all(const void* word) noexcept { ::syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX); }

/// Sleeps for up to `nap`, unless the low 32 bits of the word are no longer those of `seen`. Throws TimedOut
/// if the deadline has passed already.
inline void sleep_on(const void* word, std::uint64_t seen, const cannpp::detail::Deadline& deadline,
                     Milliseconds nap = std::chrono::hours{24}) {
  if (deadline.left().count() == 0) deadline.expire();
  const auto time = std::chrono::ceil<std::chrono::nanoseconds>(std::min(nap, deadline.left())).count();
  const std::timespec limit{time / 1'000'000'000, time % 1'000'000'000};
  ::syscall(SYS_futex, word, FUTEX_WAIT, static_cast<std::uint32_t>(seen), &limit);
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
