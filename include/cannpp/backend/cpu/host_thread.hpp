#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace cannpp::inline CANNPP_ABI::cpu::detail {

/// Runs one queue's host functions, which may block and so cannot use the pool's workers.
class HostThread {
 public:
  /// The thread calls `finished` after each function, with its failure and no lock held.
  explicit HostThread(std::function<void(std::exception_ptr)> finished) : finished_{std::move(finished)} {}

  /// Does nothing if the thread runs already. One caller at a time.
  void start() {
    if (thread_.joinable()) return;
    stopping_ = false;
    try {
      thread_ = std::thread{[this] { serve(); }};
    } catch (const std::system_error& error) {
      refuse("cannot start a thread for host functions: {}", error.what());
    }
  }

  /// Asynchronous. The function before it has finished.
  void run(HostCall& call) noexcept {
    const std::lock_guard lock{mutex_};
    next_ = &call;
    signal_.notify_one();
  }

  void stop() noexcept {
    if (!thread_.joinable()) return;
    {
      const std::lock_guard lock{mutex_};
      stopping_ = true;
    }
    signal_.notify_one();
    thread_.join();
  }

 private:
  void serve() noexcept {
    while (HostCall* call = take_next()) finished_(call->run());
  }

  HostCall* take_next() noexcept {
    std::unique_lock lock{mutex_};
    signal_.wait(lock, [this] { return next_ != nullptr || stopping_; });
    return std::exchange(next_, nullptr);
  }

  std::function<void(std::exception_ptr)> finished_;
  std::mutex mutex_;
  std::condition_variable signal_;
  HostCall* next_ = nullptr;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
