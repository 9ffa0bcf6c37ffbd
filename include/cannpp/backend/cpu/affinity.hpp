#pragma once

// Which CPUs the calling thread may run on.

#include <cannpp/core/version.hpp>

#include <sched.h>

#include <array>
#include <cstddef>

namespace cannpp::inline CANNPP_ABI::cpu::detail {

/// For 8,192 CPUs, since the kernel refuses a mask smaller than its own.
using AffinityMask = std::array<::cpu_set_t, 8>;

inline std::size_t affinity_cpus() noexcept {
  AffinityMask mask{};
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) return 1;
  return static_cast<std::size_t>(CPU_COUNT_S(sizeof mask, mask.data()));
}

/// If the thread runs on `cpu`, moves it to another that its mask allows, and leaves the mask as it was.
///
/// Linux often wakes a thread on its waker's CPU while another is idle, and from then on wakes it there every
/// time. Until the balancer notices, which takes tens of milliseconds, the two do the work of one.
inline void move_off(int cpu) noexcept {
  if (cpu < 0 || ::sched_getcpu() != cpu) return;
  AffinityMask allowed{};
  if (::sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return;
  AffinityMask others = allowed;
  CPU_CLR_S(static_cast<std::size_t>(cpu), sizeof others, others.data());
  if (::sched_setaffinity(0, sizeof others, others.data()) != 0) return;  // There is no other.
  ::sched_setaffinity(0, sizeof allowed, allowed.data());
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
