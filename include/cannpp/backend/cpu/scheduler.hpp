#pragma once

#include <cannpp/backend/cpu/queue.hpp>
#include <cannpp/backend/cpu/settings.hpp>
#include <cannpp/backend/cpu/thread_pool.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/core/shard.hpp>

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::cpu::detail {

/// The thread pool and the queues that it serves, shared by all open devices. Thread-safe.
class Scheduler {
 public:
  /// Reads the environment when the first device opens. The threads end when the last one closes.
  static std::shared_ptr<Scheduler> shared() {
    auto& [mutex, current] = cannpp::detail::ProcessLocal<Registry>::get().value;
    const std::lock_guard lock{mutex};
    std::shared_ptr<Scheduler> scheduler = current.lock();
    if (!scheduler) current = scheduler = std::shared_ptr<Scheduler>{new Scheduler};
    return scheduler;
  }

  const Machine machine = Machine::detect();

  Queue& open_queue() {
    for (std::size_t step = 0; step < closed_.size(); ++step) {
      Closed& closed = closed_[(cannpp::detail::own_shard() + step) % closed_.size()];
      const std::lock_guard lock{closed.mutex};
      if (closed.first != nullptr) return *std::exchange(closed.first, closed.first->next_closed);
    }
    const std::lock_guard lock{mutex_};
    const std::size_t id = queues_.size();
    if (id == max_streams) refuse("Cpu has room for {} streams at a time", max_streams);
    Queue& queue = *queues_.emplace_back(std::make_unique<Queue>(pool_, id));
    pool_.enroll(id, queue);
    return queue;
  }

  /// The queue is kept for reuse, never freed: a worker may be about to look at it.
  void close_queue(Queue& queue) {
    queue.close();
    Closed& closed = closed_[cannpp::detail::own_shard()];
    const std::lock_guard lock{closed.mutex};
    queue.next_closed = std::exchange(closed.first, &queue);
  }

 private:
  struct Registry {
    std::mutex mutex;
    std::weak_ptr<Scheduler> current;
  };

  struct alignas(64) Closed {
    std::mutex mutex;
    Queue* first = nullptr;
  };

  Scheduler() = default;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Queue>> queues_;
  std::array<Closed, cannpp::detail::shard_count> closed_;
  ThreadPool pool_{machine};  // Last, so that its workers stop before the queues go.
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
