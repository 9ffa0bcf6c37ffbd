// A thread that runs tasks in order: what stands behind a stream, and behind a context's host functions.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace cann_double {

class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  ~Worker() {
    if (!thread_.joinable()) return;
    post({});
    thread_.join();
  }

  /// An empty task ends the thread.
  void post(std::function<void()> task) {
    const std::scoped_lock lock{mutex_};
    if (!thread_.joinable()) thread_ = std::thread{[this] { serve(); }};
    tasks_.push_back(std::move(task));
    ++posted_;
    changed_.notify_all();
  }

  /// Waits for the tasks posted so far.
  void drain() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [this, target = posted_] { return finished_ >= target; });
  }

  /// The same, giving up after `limit`.
  bool drain(std::chrono::milliseconds limit) {
    std::unique_lock lock{mutex_};
    return changed_.wait_for(lock, limit, [this, target = posted_] { return finished_ >= target; });
  }

  bool idle() {
    const std::scoped_lock lock{mutex_};
    return finished_ == posted_;
  }

 private:
  void serve() {
    std::unique_lock lock{mutex_};
    while (true) {
      changed_.wait(lock, [this] { return !tasks_.empty(); });
      auto task = std::move(tasks_.front());
      tasks_.pop_front();
      if (!task) return;
      lock.unlock();
      task();
      task = nullptr;
      lock.lock();
      ++finished_;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  std::uint64_t posted_ = 0;
  std::uint64_t finished_ = 0;
  std::thread thread_;
};

}  // namespace cann_double
