#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/observe/detail/stopwatch.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

struct StampLimits {
  std::size_t events;  ///< For the device.
  std::size_t bytes;   ///< For each stream.
  Timeout patience;    ///< How long a stream may stand still before nobody waits for it.
};

/// The stamps that are on their way through each stream, and the rules for admitting more. A stamp is an
/// event that an observer has recorded on behalf of a Job. The owner's lock guards everything.
template <Backend B, class Job>
class Lanes {
 public:
  using Clock = std::chrono::steady_clock;
  using Tick = typename Stopwatch<B>::Tick;

  struct Stamp {
    Tick* tick;
    std::shared_ptr<Job> job;
    std::size_t bytes;     ///< What the job can free once this stamp has passed.
    std::uint64_t number;  ///< Counts up over all streams.
  };

  /// The right to queue work on a stream without another thread's coming in between.
  struct Turn {
    const void* holder = nullptr;
    std::thread::id thread;
    Clock::time_point since;
  };

  struct Lane {
    typename B::NativeStream native{};
    std::size_t stream = 0;  ///< Its number in what the user gets to see.
    std::mutex recording;    ///< Keeps `stamps` in the stream's order. Taken before the owner's lock.
    std::deque<Stamp> stamps;
    Clock::time_point moved_at;
    Tick* anchor = nullptr;  ///< Null while `events` is 0.
    std::size_t events = 0;  ///< Recorded or promised.
    std::size_t bytes = 0;
    Turn turn;
  };

  Lanes(const DevicePtr<B>& device, const StampLimits& limits) : stopwatch{device}, limits_{limits} {}

  Stopwatch<B> stopwatch;

  /// By the stream's state, of which a device has no more than it ever had streams at one time.
  std::map<const StreamState<B>*, Lane> all;

  Lane& of(const StreamState<B>& stream) {
    const auto [entry, fresh] = all.try_emplace(&stream);
    Lane& lane = entry->second;
    if (fresh || lane.native != stream.own_native()) lane.stream = streams_seen_++;
    lane.native = stream.own_native();
    return lane;
  }

  /// A stream may hold as many events as it leaves free, so one that stands still does not starve the others.
  [[nodiscard]] bool has_room(const Lane& lane, std::size_t events, std::size_t bytes) const noexcept {
    return stopwatch.in_use() + lane.events + events <= limits_.events &&
           (lane.stamps.empty() || lane.bytes + bytes <= limits_.bytes);
  }

  /// Whether waiting for room might never end: what holds a stream up may be waiting for the caller.
  [[nodiscard]] bool hopeless(const Lane& lane) {
    const auto stuck = [this](const Lane& any) {
      return any.stamps.empty() || (overdue(any.moved_at) && !stopwatch.passed(*any.stamps.front().tick));
    };
    if (!lane.stamps.empty()) return stuck(lane);
    if (!turn_is_free(lane)) return false;  // Another thread is about to place its stamps.
    // What the stream holds now belongs to open ranges. If that is most of its share, no other's work helps.
    if (4 * lane.events > limits_.events) return true;
    return std::ranges::all_of(all, [&](const auto& entry) { return stuck(entry.second); });
  }

  /// A thread that keeps its turn for too long may be blocked, and loses it.
  [[nodiscard]] bool turn_is_free(const Lane& lane) const noexcept {
    const Turn& turn = lane.turn;
    return turn.holder == nullptr || turn.thread == std::this_thread::get_id() || overdue(turn.since);
  }

  [[nodiscard]] bool overdue(Clock::time_point since) const noexcept {
    return Clock::now() - since >= limits_.patience.limit();
  }

  [[nodiscard]] Tick& take_event(Lane& lane) {
    Tick& tick = stopwatch.take();
    if (lane.events++ == 0) stopwatch.point(lane.anchor, stopwatch.latest());
    return tick;
  }

  void return_event(Lane& lane, Tick& tick) noexcept {
    stopwatch.drop(tick);
    if (--lane.events == 0) stopwatch.point(lane.anchor, nullptr);
  }

  void push(Lane& lane, Tick& tick, std::shared_ptr<Job> job, std::size_t bytes) {
    if (lane.stamps.empty()) lane.moved_at = Clock::now();
    lane.stamps.push_back({&tick, std::move(job), bytes, pushed_});
    lane.bytes += bytes;
    ++pushed_;
  }

  /// Forgets the first `count` stamps. `last_read`, unless null, is the latest of them that has a time.
  void pop(Lane& lane, std::size_t count, Tick* last_read) noexcept {
    if (last_read != nullptr) {
      stopwatch.point(lane.anchor, last_read);
      stopwatch.offer_as_latest(*last_read);
    }
    for (; count > 0; --count) {
      lane.bytes -= lane.stamps.front().bytes;
      return_event(lane, *lane.stamps.front().tick);
      lane.stamps.pop_front();
    }
    lane.moved_at = Clock::now();
  }

  [[nodiscard]] std::uint64_t pushed() const noexcept { return pushed_; }

  /// Whether the first `count` stamps ever pushed are gone.
  [[nodiscard]] bool popped(std::uint64_t count) const noexcept {
    return std::ranges::all_of(all, [count](const auto& entry) {
      return entry.second.stamps.empty() || entry.second.stamps.front().number >= count;
    });
  }

 private:
  const StampLimits limits_;
  std::size_t streams_seen_ = 0;
  std::uint64_t pushed_ = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
