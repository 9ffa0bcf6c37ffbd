#pragma once

#include <cannpp/backend/cpu/float_mode.hpp>
#include <cannpp/backend/cpu/host_thread.hpp>
#include <cannpp/backend/cpu/job.hpp>
#include <cannpp/backend/cpu/task.hpp>
#include <cannpp/backend/cpu/thread_pool.hpp>
#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::cpu {

/// Cpu's native stream. Any thread may call any function.
///
/// A queue is not a thread. Its first task is open to the pool's workers and to threads that wait for it, and
/// whoever finishes that task starts the next. Only host functions, which may block, get a thread of its own.
class Queue final : public detail::ThreadPool::Source {
 public:
  Queue(detail::ThreadPool& pool, std::size_t id) : pool_{pool}, progress_{pool, id} {}

  /// Another pool's thread, having released this queue's last wait, may not have let go of the lock yet.
  ~Queue() { const std::lock_guard lock{mutex_}; }

  /// The id of the device that made the stream.
  int device = 0;

  /// Changed only while the stream is new.
  FailureMode failure_mode = FailureMode::stop;

  std::atomic<detail::JobSink*> captured_by{nullptr};

  /// For the scheduler, which keeps closed queues in a list.
  Queue* next_closed = nullptr;

  [[nodiscard]] std::size_t id() const noexcept { return progress_.id; }

  /// Asynchronous: `body(share)` runs on up to `job.lanes` threads, after all earlier work.
  template <JobBody Body>
  void submit(const Job& job, const Body& body) {
    if (job.units == 0 || job.steps == 0) return;
    constexpr auto invoke = [](const void* stored, Share& share) noexcept {
      (*static_cast<const Body*>(stored))(share);
    };
    if (detail::JobSink* const sink = captured_by.load()) return sink->add(job, &body, sizeof body, invoke);
    Lock lock{mutex_};
    if (!job.tiny || job.steps > 1 || tasks_.front() != nullptr || failure_.cancels(front_position())) {
      return enqueue(lock, job, &body, sizeof body, invoke);
    }
    const detail::DefaultFloatMode float_mode;
    Share share{job.units};
    body(share);
  }

  void launch_host(HostCall& call) {
    Lock lock{mutex_};
    host_thread_.start();
    tasks_.push(Task::Kind::host).host_call = &call;
    submitted(lock);
  }

  std::shared_ptr<detail::Record> record(detail::Record::Action action = {}) {
    auto record = std::make_shared<detail::Record>();
    record->action = std::move(action);
    Lock lock{mutex_};
    record->pool = &pool_;
    record->queue = this;
    record->position = submitted_.load() + 1;
    tasks_.push(Task::Kind::record).record = record;
    submitted(lock);
    return record;
  }

  void wait(std::shared_ptr<detail::Record> record) {
    // The order holds already, and the wait could only bring back a failure that is reported meanwhile.
    if (record->queue == this) return;
    if (record->done() && !record->queue->failure_due(record->position)) return;
    Lock lock{mutex_};
    tasks_.push(Task::Kind::wait).record = std::move(record);
    submitted(lock);
  }

  [[nodiscard]] bool idle() const noexcept { return finished_.load() == submitted_.load(); }

  void synchronize() { synchronize(submitted_.load()); }

  /// Waits for the tasks up to `position`, and throws a failure among them until `resume` is called.
  void synchronize(std::uint64_t position) {
    wait_for(position);
    if (const std::exception_ptr cause = failure_due(position)) std::rethrow_exception(cause);
  }

  /// Work submitted from now on runs again.
  void resume() noexcept {
    const std::lock_guard lock{mutex_};
    failure_.report(submitted_.load());
  }

  /// Waits, and leaves the queue as good as new for the next stream.
  void close() noexcept {
    wait_for(submitted_.load());
    Lock lock{mutex_};
    failure_ = {};
    has_failed_ = false;
    tasks_.free_spares();
    failure_mode = FailureMode::stop;
    lock.unlock();
    host_thread_.stop();
  }

  void work(std::size_t worker) noexcept override {
    // If the submitter is about to synchronise, a job for one thread had better run where its data is cached.
    for (int round = 0; round < 16 && fresh_solo_job_.load() && pool_.posted(progress_.id); ++round)
      detail::relax();
    take_part(worker + 1, UINT64_MAX);
  }

 private:
  using Lock = std::unique_lock<detail::SpinMutex>;
  using Task = detail::Task;

  /// Whether a thread that submits more should first help with the oldest task. Otherwise a loop that never
  /// synchronises could pile up tasks, and the temporary buffers that they use, until memory runs out.
  [[nodiscard]] bool overrun() const noexcept {
    const std::uint64_t tasks = submitted_.load() - finished_.load();
    // Only a computation is safe to wait for: a host function or another stream may be waiting for the
    // caller.
    return (tasks >= 1024 || (tasks >= 16 && backlog_nanoseconds_ > 20e6)) &&
           tasks_.front()->kind == Task::Kind::compute;
  }

  /// Unlocks.
  [[gnu::noinline]] void enqueue(Lock& lock, Job job, const void* body, std::size_t body_size,
                                 Task::Invoke invoke) {
    job.grain = std::clamp<std::size_t>(job.grain, 1, job.units);
    job.lanes = std::clamp<std::size_t>(job.lanes, 1, pool_.threads());
    if (progress_.lanes.empty()) progress_.lanes = std::vector<detail::Progress::Lane>(pool_.threads());
    Task& task = tasks_.push(Task::Kind::compute);
    task.job = job;
    task.invoke = invoke;
    std::memcpy(task.body.data(), body, body_size);

    backlog_nanoseconds_ += job.nanoseconds;

    const std::uint64_t awaited = overrun() ? front_position() : 0;
    submitted(lock);
    wait_for(awaited);
  }

  [[nodiscard]] std::uint64_t front_position() const noexcept { return finished_.load() + 1; }

  std::exception_ptr failure_due(std::uint64_t position) noexcept {
    if (!has_failed_.load()) return nullptr;
    const std::lock_guard lock{mutex_};
    return failure_.due(position);
  }

  /// A stream that proceeds forgets the failure, which the front end has kept.
  void fail(std::exception_ptr cause) noexcept {
    if (!cause || failure_mode == FailureMode::proceed) return;
    has_failed_ = true;
    failure_.fail(std::move(cause), front_position());
  }

  /// Counts the task just pushed, and starts it if the queue was idle. Unlocks.
  void submitted(Lock& lock) noexcept {
    if (submitted_.fetch_add(1) == finished_.load()) {
      advance(lock, true);
    } else {
      lock.unlock();
    }
  }

  /// Starts the first task, here and in every queue that this releases. Unlocks. A thread that will look for
  /// work itself need not `wake` a worker.
  void advance(Lock& lock, bool wake) noexcept {
    std::vector<Queue*> released;  // A loop, where recursion could run as deep as a chain of events is long.
    start_front(lock, released, wake);
    while (!released.empty()) {
      Queue& queue = *released.back();
      released.pop_back();
      Lock other_lock{queue.mutex_};
      queue.start_front(other_lock, released, true);
    }
  }

  /// Passes over tasks that take no time, up to one that does. Unlocks.
  void start_front(Lock& lock, std::vector<Queue*>& released, bool wake) noexcept {
    HostCall* host_call = nullptr;
    for (Task* task = tasks_.front(); task != nullptr; task = tasks_.front()) {
      const std::exception_ptr& cancelled = failure_.cancels(front_position());
      if (task->kind == Task::Kind::record) {
        task->record->complete(cancelled, released);
      } else if (task->kind == Task::Kind::wait) {
        if (blocked_by(*task->record)) break;
        fail(task->record->failure);
      } else if (!cancelled) {
        if (task->kind == Task::Kind::host) {
          host_call = task->host_call;
        } else {
          start_step(0, wake);
        }
        break;
      }
      finish_front();
    }
    lock.unlock();
    // Only now: the woken thread may take this one's core, and needs the lock when the function ends.
    if (host_call != nullptr) host_thread_.run(*host_call);
  }

  /// If so, the record's queue releases this one later.
  bool blocked_by(detail::Record& record) noexcept {
    const bool blocked = record.subscribe(*this);
    // Another library's queue may be gone before a waiting thread looks.
    const bool can_help = blocked && record.pool == &pool_;
    if (can_help) blocker_position_ = record.position;
    blocker_ = can_help ? record.queue : nullptr;
    return blocked;
  }

  void start_step(std::size_t step, bool wake) noexcept {
    progress_.start(tasks_.front()->job, step);
    fresh_solo_job_.store(wake && progress_.job.lanes == 1, std::memory_order_relaxed);
    pool_.post(progress_.id);
    if (wake) pool_.recruit();
  }

  void finish_front() noexcept {
    if (tasks_.front()->kind == Task::Kind::compute) backlog_nanoseconds_ -= tasks_.front()->job.nanoseconds;
    tasks_.pop();
    if (finished_.fetch_add(1) + 1 < first_awaited_) return;
    first_awaited_ = UINT64_MAX;
    finished_signal_.notify_all();
  }

  /// Works on the first task, unless it lies past `last_position`. The caller holds a slot of the pool.
  void take_part(std::size_t preferred_lane, std::uint64_t last_position) noexcept {
    Lock lock{mutex_};
    if (!progress_.has_room() || front_position() > last_position) return;
    const Task& task = *tasks_.front();
    Share share{progress_, progress_.join(preferred_lane)};
    if (!progress_.has_room()) pool_.withdraw(progress_.id);
    lock.unlock();

    task.invoke(task.body.data(), share);

    lock.lock();
    if (share.failure()) fail(share.failure());
    const bool had_room = progress_.has_room();
    progress_.leave(share.lane(), share.drained());
    if (progress_.has_room()) return pool_.post(progress_.id);
    if (had_room) pool_.withdraw(progress_.id);
    if (progress_.members > 0) return;
    if (progress_.step + 1 < task.job.steps) return start_step(progress_.step + 1, false);
    finish_front();
    advance(lock, false);
  }

  void wait_for(std::uint64_t position) noexcept {
    if (finished_.load() < position) help_then_sleep(position);
  }

  [[gnu::noinline]] void help_then_sleep(std::uint64_t position) noexcept {
    help_until(position);
    pool_.recruit();
    if (finished_.load() >= position) return;
    Lock lock{mutex_};
    while (finished_.load() < position) {
      first_awaited_ = std::min(first_awaited_, position);
      finished_signal_.wait(lock);
    }
  }

  /// Computes or spins until `position` is reached, or until this thread had better sleep.
  void help_until(std::uint64_t position) noexcept {
    const detail::DefaultFloatMode float_mode;
    for (detail::Spin spin; finished_.load() < position;) {
      // If this queue waits for another, the way forward is to help that one.
      Queue* const blocker = blocker_.load();
      Queue& queue = blocker != nullptr ? *blocker : *this;
      const std::uint64_t until = blocker != nullptr ? blocker_position_.load() : position;
      if (pool_.posted(queue.progress_.id) && queue.finished_.load() < until && pool_.try_take_slot()) {
        queue.take_part(0, until);
        pool_.return_slot();
        spin = {};
      } else if (pool_.saturated() || !spin.once()) {
        return;
      }
    }
  }

  void finish_host_call(std::exception_ptr cause) noexcept {
    Lock lock{mutex_};
    fail(std::move(cause));
    finish_front();
    advance(lock, true);
  }

  detail::ThreadPool& pool_;

  // Written under the lock, and read without it by threads that wait.
  alignas(64) std::atomic<std::uint64_t> finished_{0};
  std::atomic<std::uint64_t> submitted_{0};
  std::atomic<Queue*> blocker_{nullptr};
  std::atomic<std::uint64_t> blocker_position_{0};
  std::atomic<bool> has_failed_{false};
  std::atomic<bool> fresh_solo_job_{false};

  alignas(64) detail::SpinMutex mutex_;
  detail::TaskList tasks_;
  double backlog_nanoseconds_ = 0;
  detail::Progress progress_;
  detail::FailureSpan failure_;
  std::uint64_t first_awaited_ = UINT64_MAX;
  std::condition_variable_any finished_signal_;

  detail::HostThread host_thread_{[this](std::exception_ptr cause) { finish_host_call(std::move(cause)); }};
};

}  // namespace cannpp::inline CANNPP_ABI::cpu
