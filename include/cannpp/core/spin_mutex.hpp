#pragma once

#include <cannpp/core/version.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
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
/// plain store, so it wakes nobody. Threads that do not get the lock by spinning stand in line instead, and
/// nobody overtakes the first of them, which naps between its tries.
class SpinMutex {
 public:
  void lock() noexcept {
    if (has_line() || !take()) [[unlikely]] {
      wait();
    }
  }

  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[nodiscard]] bool has_line() const noexcept { return has_line_.load(std::memory_order_relaxed); }
  bool take() noexcept { return !held_.exchange(true, std::memory_order_acquire); }

  /// For a few microseconds.
  bool take_spinning() noexcept {
    for (int round = 0; round < 256; ++round) {
      relax();
      if (!held_.load(std::memory_order_relaxed) && take()) return true;
    }
    return false;
  }

  [[gnu::noinline]] void wait() noexcept {
    constexpr int yields = 8;  // For a holder that this thread has pushed off its core.
    constexpr int longest_nap = 1000;
    if (!has_line() && take_spinning()) return;
    const std::lock_guard first_in_line{line_};
    has_line_ = true;
    for (int attempt = 0; !take_spinning(); attempt = std::min(attempt + 1, longest_nap)) {
      if (attempt < yields) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds{attempt});
      }
    }
    has_line_ = false;
  }

  std::atomic<bool> held_{false};
  std::atomic<bool> has_line_{false};
  std::mutex line_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
