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
    constexpr int rounds = 256;  // A few microseconds.
    constexpr int yields = 8;    // For a holder that this thread has pushed off its core.
    constexpr int longest_nap = 1000;
    for (int attempt = 0;; attempt = std::min(attempt + 1, longest_nap)) {
      for (int round = 0; round < rounds; ++round) {
        relax();
        if (!held_.load(std::memory_order_relaxed) && !held_.exchange(true, std::memory_order_acquire))
          return;
      }
      if (attempt < yields) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds{attempt});
      }
    }
  }

  std::atomic<bool> held_{false};
};

}  // namespace cannpp::inline CANNPP_ABI::detail
