#pragma once

#include <cannpp/backend/cpu/job.hpp>
#include <cannpp/core/backend.hpp>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::cpu {

class Queue;

namespace detail {

/// One record of an event. `time` and `failure` may be read once `done()`. Thread-safe.
class Record {
 public:
  /// Runs under the queue's lock as the stream passes, with the failure that makes it skip work, if any.
  using Action = std::function<void(const std::exception_ptr&)>;

  Action action;
  const ThreadPool* pool = nullptr;
  Queue* queue = nullptr;
  std::uint64_t position = 0;
  std::chrono::steady_clock::time_point time;
  std::exception_ptr failure;

  [[nodiscard]] bool done() const noexcept { return done_.load(); }

  /// False if the record is already done, and nobody will wake `waiter`.
  bool subscribe(Queue& waiter) {
    const std::lock_guard lock{mutex_};
    if (!done()) waiters_.push_back(&waiter);
    return !done();
  }

  /// Adds the queues that can now go on to `released`.
  void complete(std::exception_ptr stream_failure, std::vector<Queue*>& released) {
    time = std::chrono::steady_clock::now();
    failure = std::move(stream_failure);
    if (action) action(failure);
    const std::lock_guard lock{mutex_};
    done_ = true;
    released.insert(released.end(), waiters_.begin(), waiters_.end());
  }

 private:
  std::atomic<bool> done_{false};
  SpinMutex mutex_;
  std::vector<Queue*> waiters_;
};

struct Task {
  enum class Kind { compute, host, record, wait };
  using Invoke = void (*)(const void* body, Share&) noexcept;

  Task* next = nullptr;
  Kind kind = Kind::compute;
  HostCall* host_call = nullptr;
  std::shared_ptr<Record> record;
  Job job;
  Invoke invoke = nullptr;
  alignas(std::max_align_t) std::array<std::byte, max_body_size> body;
};

/// Takes the jobs of a queue that is being captured.
class JobSink {
 public:
  virtual void add(const Job& job, const void* body, std::size_t body_size, Task::Invoke invoke) = 0;

 protected:
  ~JobSink() = default;
};

/// A first-in, first-out list that reuses its nodes, so that a steady stream of work allocates nothing.
class TaskList {
 public:
  TaskList() = default;
  TaskList(const TaskList&) = delete;
  TaskList& operator=(const TaskList&) = delete;

  ~TaskList() { free_spares(); }

  /// Null if the list is empty.
  [[nodiscard]] Task* front() const noexcept { return front_; }

  Task& push(Task::Kind kind) {
    Task* task = spares_ != nullptr ? std::exchange(spares_, spares_->next) : new Task;
    task->next = nullptr;
    task->kind = kind;
    (front_ != nullptr ? back_->next : front_) = task;
    back_ = task;
    return *task;
  }

  void pop() noexcept {
    Task* task = std::exchange(front_, front_->next);
    task->record.reset();
    task->next = std::exchange(spares_, task);
  }

  void free_spares() noexcept {
    while (spares_ != nullptr) delete std::exchange(spares_, spares_->next);
  }

 private:
  Task* front_ = nullptr;
  Task* back_ = nullptr;
  Task* spares_ = nullptr;
};

/// A stream's failure, and the positions whose work it cancels: all from the failure up to its report.
class FailureSpan {
 public:
  /// Null if the task at `position` is to run.
  [[nodiscard]] const std::exception_ptr& cancels(std::uint64_t position) noexcept {
    if (cause_ && !unreported() && position > reported_at_) cause_ = nullptr;
    return cause_;
  }

  void fail(std::exception_ptr cause, std::uint64_t position) noexcept {
    if (!cause || cancels(position)) return;
    cause_ = std::move(cause);
    failed_at_ = position;
  }

  void report(std::uint64_t last_submitted) noexcept {
    if (unreported()) reported_at_ = last_submitted;
  }

  /// The failure that a wait for `position` has to throw, or null.
  [[nodiscard]] std::exception_ptr due(std::uint64_t position) const noexcept {
    return unreported() && failed_at_ <= position ? cause_ : nullptr;
  }

 private:
  [[nodiscard]] bool unreported() const noexcept { return failed_at_ > reported_at_; }

  std::exception_ptr cause_;
  std::uint64_t failed_at_ = 0;
  std::uint64_t reported_at_ = 0;
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI::cpu
