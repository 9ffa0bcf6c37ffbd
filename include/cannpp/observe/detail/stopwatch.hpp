#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/runtime/detail/device_registry.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <deque>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// Native events that are used over and over, and the times at which they passed. One lock of the owner's
/// guards all but `passed` and `read`; callers have the device bound wherever the backend is called.
///
/// Runtimes give the time between two events as a float of milliseconds, which after a quarter of an hour
/// steps by 60 µs. So each event is read against a recent one, its anchor, and the sum is kept in a double.
template <Backend B>
class Stopwatch {
 public:
  struct Tick {
    typename B::NativeEvent event;
    Milliseconds time{};  ///< Since the start, once it was read.
    std::size_t users = 0;
  };

  explicit Stopwatch(DevicePtr<B> device) noexcept : device_{std::move(device)} {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

  ~Stopwatch() {
    for (const Tick& tick : ticks_) {
      device_->clean_up("releasing an event", [&] { device_->backend.destroy_event(tick.event); });
    }
  }

  /// Sets time 0, on a stream of its own, where none of the user's work holds it up.
  void start() {
    B& backend = device_->backend;
    origin_ = &take();
    point(latest_, origin_);
    const auto stream = backend.create_stream();
    started_ = std::chrono::steady_clock::now();  // Not before the stream, which may be slow to make.
    try {
      backend.record_event(stream, origin_->event);
    } catch (...) {
      reporting("~Stream", [&] { backend.destroy_stream(stream); });
      throw;
    }
    backend.destroy_stream(stream);
    // A stream whose first event came before time 0 would be shifted against the others. The wait has a
    // limit, since a GPU may put the new stream in one queue with a stream that waits for the caller.
    origin_passed_ =
        Deadline{std::chrono::seconds{1}}.poll([&] { return backend.event_ready(origin_->event); });
  }

  /// Time 0 by the host's clock. Fixed after `start`.
  [[nodiscard]] std::chrono::steady_clock::time_point started() const noexcept { return started_; }

  [[nodiscard]] std::size_t in_use() const noexcept { return ticks_.size() - spare_.size(); }

  [[nodiscard]] Tick& take() {
    if (spare_.empty()) spare_.push_back(&ticks_.emplace_back(Tick{device_->backend.create_event()}));
    Tick& tick = *spare_.back();
    spare_.pop_back();
    tick.users = 1;
    return tick;
  }

  void drop(Tick& tick) noexcept {
    if (--tick.users == 0) spare_.push_back(&tick);
  }

  /// Makes `holder` a user of `tick` instead of the one that it had. Either may be null.
  void point(Tick*& holder, Tick* tick) noexcept {
    if (tick != nullptr) ++tick->users;
    if (Tick* const old = std::exchange(holder, tick)) drop(*old);
  }

  /// An anchor for any event that is recorded from now on.
  [[nodiscard]] Tick* latest() const noexcept { return latest_; }

  void offer_as_latest(Tick& tick) noexcept {
    if (tick.time >= latest_->time) point(latest_, &tick);
  }

  /// Whether a recorded event can be read. Never blocks.
  [[nodiscard]] bool passed(const Tick& tick) {
    if (!origin_passed_ && !device_->backend.event_ready(origin_->event)) return false;
    origin_passed_ = true;
    return device_->backend.event_ready(tick.event);
  }

  void read(Tick& tick, const Tick& anchor) const {
    tick.time = anchor.time + std::max(device_->backend.elapsed(anchor.event, tick.event), Milliseconds{0});
  }

 private:
  const DevicePtr<B> device_;
  std::chrono::steady_clock::time_point started_;
  std::deque<Tick> ticks_;
  std::vector<Tick*> spare_;
  Tick* origin_ = nullptr;
  Tick* latest_ = nullptr;
  std::atomic<bool> origin_passed_{false};
};

}  // namespace cannpp::inline CANNPP_ABI::detail
