#pragma once

#include <cannpp/backend/cpu/float_mode.hpp>
#include <cannpp/backend/cpu/settings.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/spin_mutex.hpp>

#include <semaphore.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <system_error>
#include <thread>
#include <vector>

namespace cannpp::inline CANNPP_ABI::cpu {

inline constexpr std::size_t max_streams = 4096;

namespace detail {

using cannpp::detail::relax;
using cannpp::detail::SpinMutex;

/// A short busy wait. Waking a sleeping thread takes longer than many operators do.
class Spin {
 public:
  /// False once it is time to sleep instead.
  bool once() noexcept {
    relax();
    if (++rounds_ % rounds_per_look != 0) return true;
    const auto now = std::chrono::steady_clock::now();
    if (rounds_ == rounds_per_look) deadline_ = now + patience;
    return now < deadline_;
  }

  /// The same for a thread that nobody waits for. It offers its core now and then, in case it shares that
  /// with the thread that would give it work, or with another process that would take it in the middle of a
  /// chunk.
  bool once_yielding() noexcept {
    if ((rounds_ + 1) % rounds_per_look == 0) std::this_thread::yield();
    return once();
  }

 private:
  static constexpr unsigned rounds_per_look = 32;
  static constexpr std::chrono::microseconds patience{100};

  unsigned rounds_ = 0;
  std::chrono::steady_clock::time_point deadline_;
};

/// The threads that all streams share. No function here takes a lock.
///
/// A stream whose job has room for another thread posts itself on a board of bits. A thread needs one of
/// `threads` slots to compute, and an application thread that waits for a stream may take one too: with as
/// many slots as CPUs, a worker then stays asleep instead of fighting the waiting thread for its core.
class ThreadPool {
 public:
  class Source {
   public:
    /// Works on the posted job for a while, if there still is one. The caller holds a slot.
    virtual void work(std::size_t worker) noexcept = 0;

   protected:
    ~Source() = default;
  };

  explicit ThreadPool(const Machine& machine) : threads_{machine.threads}, cpus_{machine.cpus} {
    ::sem_init(&wake_ups_, 0, 0);
    try {
      for (std::size_t index = 0; index < threads_; ++index)
        workers_.emplace_back([this, index] { serve(index); });
    } catch (const std::system_error& error) {
      stop();
      refuse("cannot start {} threads: {}", threads_, error.what());
    }
  }

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  ~ThreadPool() { stop(); }

  [[nodiscard]] std::size_t threads() const noexcept { return threads_; }

  /// Ids count up from 0, and callers take turns. The source must outlive the workers.
  void enroll(std::size_t id, Source& source) noexcept {
    sources_[id] = &source;
    words_in_use_ = id / 64 + 1;
  }

  void post(std::size_t id) noexcept { board_[id / 64].fetch_or(bit(id)); }
  void withdraw(std::size_t id) noexcept { board_[id / 64].fetch_and(~bit(id)); }
  [[nodiscard]] bool posted(std::size_t id) const noexcept { return (board_[id / 64].load() & bit(id)) != 0; }

  [[nodiscard]] bool others_posted(std::size_t id) const noexcept {
    const std::size_t next = next_posted(id + 1);
    return next != none && next != id;
  }

  /// Wakes one worker if work is posted, fewer than `wanted` are looking for it, and a slot would be free.
  void recruit(std::size_t wanted = 1) noexcept {
    const std::size_t searching = searching_.load();
    if (searching >= wanted || computing_.load() + searching >= threads_ || next_posted(0) == none) return;
    std::size_t sleeping = sleeping_.load();
    while (sleeping > 0 && !sleeping_.compare_exchange_weak(sleeping, sleeping - 1)) {
    }
    if (sleeping == 0) return;
    ++searching_;
    ::sem_post(&wake_ups_);
  }

  [[nodiscard]] bool try_take_slot() noexcept {
    std::size_t computing = computing_.load();
    while (computing < threads_ && !computing_.compare_exchange_weak(computing, computing + 1)) {
    }
    return computing < threads_;
  }

  /// An application thread must `recruit` before it turns to other things: a worker may have wanted the slot.
  void return_slot() noexcept { --computing_; }

  /// Whether a spinning thread would take a CPU from a computing one.
  [[nodiscard]] bool saturated() const noexcept { return computing_.load() >= cpus_; }

 private:
  static constexpr std::size_t none = max_streams;

  static constexpr std::uint64_t bit(std::size_t id) noexcept { return std::uint64_t{1} << (id % 64); }

  /// The first posted id at or after `from`, going round.
  [[nodiscard]] std::size_t next_posted(std::size_t from) const noexcept {
    const std::size_t words = words_in_use_.load();
    std::uint64_t mask = ~(bit(from) - 1);
    for (std::size_t seen = 0, word = from / 64; seen <= words; ++seen, ++word, mask = ~std::uint64_t{0}) {
      if (word >= words) word = 0;
      const std::uint64_t bits = board_[word].load() & mask;
      if (bits != 0) return word * 64 + static_cast<std::size_t>(std::countr_zero(bits));
    }
    return none;
  }

  void serve(std::size_t index) noexcept {
    const DefaultFloatMode float_mode;
    while (!stopping_.load()) {
      if (::sem_wait(&wake_ups_) != 0) continue;  // A signal.
      search(index);
      ++sleeping_;
      --searching_;
      recruit();  // Whoever posted in the last moment counted on this thread.
    }
  }

  /// Takes the posted streams in turn, and returns when there has been nothing to do for a while.
  void search(std::size_t index) noexcept {
    std::size_t from = 0;
    for (Spin spin; !stopping_.load();) {
      const std::size_t id = next_posted(from);
      if (id != none && try_take_slot()) {
        --searching_;
        if (others_posted(id)) recruit();
        sources_[id]->work(index);
        ++searching_;
        return_slot();
        from = id + 1;
        spin = {};
      } else if (searching_.load() >= cpus_ || !spin.once_yielding()) {
        return;  // One CPU is left to the application.
      }
    }
  }

  void stop() noexcept {
    stopping_ = true;
    for (std::size_t count = 0; count < workers_.size(); ++count) ::sem_post(&wake_ups_);
    for (std::thread& worker : workers_) worker.join();
    ::sem_destroy(&wake_ups_);
  }

  const std::size_t threads_;
  const std::size_t cpus_;
  std::atomic<bool> stopping_{false};
  std::atomic<std::size_t> words_in_use_{0};
  std::vector<std::thread> workers_;
  std::array<Source*, max_streams> sources_{};

  alignas(64) std::array<std::atomic<std::uint64_t>, max_streams / 64> board_{};
  alignas(64) std::atomic<std::size_t> computing_{0};
  std::atomic<std::size_t> searching_{0};
  std::atomic<std::size_t> sleeping_{threads_};
  ::sem_t wake_ups_{};  // Not std::counting_semaphore, whose wait table is not shared among hidden libraries.
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI::cpu
