#pragma once

#include <cannpp/core/version.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

namespace cannpp::inline CANNPP_ABI::detail {

/// Tells the core that this thread only waits.
inline void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// A lock for the launch path, where a std::mutex would cost as much as a small operator. Unlocking is a
/// plain store, so it wakes nobody: a thread that spinning does not get the lock naps, and tries again.
class SpinMutex {
 public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      wait();
    }
  }

  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void wait() noexcept {
    using std::chrono::microseconds;
    constexpr int rounds = 1024;  // Some tens of microseconds.
    for (microseconds nap{16};; nap = std::min(2 * nap, microseconds{1024})) {
      for (int round = 0; round < rounds; ++round) {
        relax();
        if (!held_.load(std::memory_order_relaxed) && !held_.exchange(true, std::memory_order_acquire))
          return;
      }
      std::this_thread::sleep_for(nap);
    }
  }

  std::atomic<bool> held_{false};
};

}  // namespace cannpp::inline CANNPP_ABI::detail
