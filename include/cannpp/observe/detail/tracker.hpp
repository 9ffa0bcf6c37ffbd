#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/observe/detail/lanes.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// Places stamps in a device's streams, and tells a listener as each is passed. Thread-safe.
///
/// A stamp is an event and not a host function: it holds up no work, outlives a borrowed stream, and asking
/// after it takes no failure away from the stream's next synchronise.
template <Backend B, class Job>
class Tracker {
  using Lane = typename Lanes<B, Job>::Lane;
  using Stamp = typename Lanes<B, Job>::Stamp;
  using Tick = typename Lanes<B, Job>::Tick;
  using Lock = std::unique_lock<std::mutex>;

 public:
  struct Passage {
    Milliseconds time{};  ///< Since `start`.
    bool ran = false;     ///< False if the stream was skipping work after a failure, or the device failed.
  };

  /// Called by the thread in `serve`, with no lock held.
  class Listener {
   public:
    /// In the order of each stream.
    virtual void passed(Job& job, const Passage& passage) noexcept = 0;

    /// The exception being handled kept a stamp from being read.
    virtual void could_not_read() noexcept = 0;

   protected:
    ~Listener() = default;
  };

  struct Needs {
    std::size_t stamps;  ///< At most 3.
    std::size_t bytes = 0;
    bool turn = false;  ///< Whether other threads' work should stay out from between the stamps.
  };

  /// The right to place some stamps in one stream.
  class Claim {
   public:
    explicit Claim(Tracker& tracker) noexcept : tracker_{tracker} {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    ~Claim() {
      if (lane_ == nullptr) return;
      const std::lock_guard lock{tracker_.mutex_};
      while (left_ > 0) tracker_.lanes_.return_event(*lane_, *ticks_[--left_]);
      if (lane_->turn.holder == this) lane_->turn = {};
      tracker_.changed_.notify_all();
    }

    const std::shared_ptr<Job> job = std::make_shared<Job>();

    /// The streams are numbered as they are first seen.
    [[nodiscard]] std::size_t stream() const noexcept { return stream_; }

    /// Asynchronous. The caller has the device bound.
    void stamp(const StreamLease<B>& lease, std::size_t bytes = 0) {
      Tick& tick = *ticks_[left_ - 1];
      const std::lock_guard recording{lane_->recording};
      lease.device->backend.record_event(lease.stream.native(), tick.event);
      const std::lock_guard lock{tracker_.mutex_};
      tracker_.lanes_.push(*lane_, tick, job, bytes);
      --left_;
      if (tracker_.asleep_) tracker_.hurry();
    }

   private:
    friend Tracker;

    Tracker& tracker_;
    Lane* lane_ = nullptr;
    std::size_t stream_ = 0;
    std::array<Tick*, 3> ticks_{};
    std::size_t left_ = 0;
  };

  Tracker(const DevicePtr<B>& device, const StampLimits& limits) : device_{device}, lanes_{device, limits} {}

  /// Comes first, with the device bound.
  void start() { lanes_.stopwatch.start(); }

  [[nodiscard]] std::chrono::steady_clock::time_point started() const noexcept {
    return lanes_.stopwatch.started();
  }

  /// Waits for room while the streams move. Null if they have stopped doing so, or after `close`. The caller
  /// has the device bound.
  [[nodiscard]] std::unique_ptr<Claim> claim(const StreamLease<B>& lease, const Needs& needs) {
    auto claim = std::make_unique<Claim>(*this);
    Lock lock{mutex_};
    Lane& lane = lanes_.of(lease.stream);
    for (;; changed_.wait_for(lock, longest_nap)) {
      if (closed_) return nullptr;
      if (!lanes_.has_room(lane, needs.stamps, needs.bytes)) {
        if (lanes_.hopeless(lane)) return nullptr;
        hurry();
      } else if (!needs.turn || lanes_.turn_is_free(lane)) {
        break;
      }
    }
    claim->lane_ = &lane;
    claim->stream_ = lane.stream;
    for (; claim->left_ < needs.stamps; ++claim->left_)
      claim->ticks_[claim->left_] = &lanes_.take_event(lane);
    // A call inside `submit_native` leaves the turn with the call around it.
    if (needs.turn && lane.turn.thread != std::this_thread::get_id()) {
      lane.turn = {claim.get(), std::this_thread::get_id(), std::chrono::steady_clock::now()};
    }
    return claim;
  }

  /// Waits until the listener has heard of all stamps placed so far.
  void flush(const Deadline& deadline) {
    Lock lock{mutex_};
    for (const auto placed = lanes_.pushed(); !lanes_.popped(placed);) {
      if (deadline.left() == Milliseconds{0}) deadline.expire();
      hurry();
      changed_.wait_for(lock, std::min(deadline.left(), longest_nap));
    }
  }

  /// Makes `serve` return, once every stream has passed its stamps or has stopped moving.
  void close() noexcept {
    const std::lock_guard lock{mutex_};
    closed_ = true;
    hurry();
  }

  [[nodiscard]] bool closed() const noexcept { return closed_.load(); }

  /// The body of one thread. It polls, since a wait for one stream would keep the others' news back. With
  /// nothing pending it sleeps.
  void serve(Listener& listener) noexcept {
    Lock lock{mutex_};
    for (Milliseconds nap = shortest_nap;;) {
      const bool last_look = closed_;
      bool moved = false;
      bool expecting = false;
      for (auto& [stream, lane] : lanes_.all) {
        moved |= follow(lane, listener, lock);
        expecting |= !lane.stamps.empty() && !lanes_.overdue(lane.moved_at);
      }
      if (last_look && !moved && !expecting) return;
      nap = moved ? shortest_nap : std::min(2 * nap, longest_nap);
      const auto hurried = [this] { return std::exchange(hurried_, false); };
      asleep_ = !moved && !closed_ && lanes_.popped(lanes_.pushed());
      if (asleep_) {
        wake_.wait(lock, hurried);
        nap = shortest_nap;
      } else {
        wake_.wait_for(lock, nap, hurried);
      }
    }
  }

 private:
  static constexpr Milliseconds shortest_nap{0.25};
  static constexpr Milliseconds longest_nap{4};

  void hurry() noexcept {
    hurried_ = true;
    asleep_ = false;
    wake_.notify_one();
  }

  /// Tells of the stamps that one stream has passed, and returns whether there were any. Unlocks meanwhile.
  bool follow(Lane& lane, Listener& listener, Lock& lock) noexcept {
    if (lane.stamps.empty()) return false;
    batch_.clear();
    for (const Stamp& stamp : lane.stamps) batch_.push_back({&stamp, {}});
    Tick* const anchor = lane.anchor;
    lock.unlock();

    Tick* last_read = nullptr;
    std::size_t count = 0;
    try {
      device_->call({"following a stream", {}}, [&] {
        for (; count < batch_.size() && lanes_.stopwatch.passed(*batch_[count].stamp->tick); ++count) {
          Tick& tick = *batch_[count].stamp->tick;
          lanes_.stopwatch.read(tick, last_read != nullptr ? *last_read : *anchor);
          batch_[count].passage = {tick.time, !skipped(tick)};
          last_read = &tick;
        }
      });
    } catch (...) {
      listener.could_not_read();
      count = std::min(count + 1, batch_.size());
    }
    for (std::size_t index = 0; index < count; ++index) {
      listener.passed(*batch_[index].stamp->job, batch_[index].passage);
    }

    lock.lock();
    if (count == 0) return false;
    lanes_.pop(lane, count, last_read);
    changed_.notify_all();
    return true;
  }

  [[nodiscard]] bool skipped([[maybe_unused]] const Tick& tick) const {
    if constexpr (StopsOnFailure<B>) return device_->backend.skipped(tick.event);
    return false;
  }

  struct Look {
    const Stamp* stamp;
    Passage passage;
  };

  const DevicePtr<B> device_;
  std::vector<Look> batch_;  // Only for `serve`.

  std::mutex mutex_;  // Never held during a call that may block, nor while the listener runs.
  Lanes<B, Job> lanes_;
  std::condition_variable changed_;
  std::condition_variable wake_;
  bool asleep_ = false;
  bool hurried_ = false;
  std::atomic<bool> closed_{false};
};

}  // namespace cannpp::inline CANNPP_ABI::detail
