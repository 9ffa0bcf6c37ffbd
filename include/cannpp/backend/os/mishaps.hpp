#pragma once

#include <cannpp/core/version.hpp>

#include <algorithm>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace cannpp::inline CANNPP_ABI::os {

/// The reasons why a wait on one object may never end. Thread-safe.
class Mishaps {
 public:
  using Clock = std::chrono::steady_clock;

  /// Fails the next wait that is not satisfied, and those already queued by then. Later ones go on, since
  /// they may be for somebody else.
  void add(std::string cause) {
    change([&] {
      latest_ = std::move(cause);
      reported_at_ = Clock::time_point::max();
    });
  }

  /// Spares the waits that are queued from now on.
  void spare_later_waits() {
    const std::lock_guard lock{mutex_};
    reported_at_ = std::min(reported_at_, Clock::now());
  }

  /// Says why nobody is left to end a wait, which fails every one. Empty when somebody is there again.
  void set_deserted(std::string cause) {
    change([&] { deserted_ = std::move(cause); });
  }

  /// `listener` hears of each change, on the thread that makes it, until it is replaced.
  void listen(std::function<void()> listener) {
    const std::lock_guard lock{mutex_};
    listener_ = std::move(listener);
  }

  /// Why a wait that was queued at that time must fail, unless `satisfied`. That is asked last, so that it
  /// sees all that was done before the mishap.
  [[nodiscard]] std::optional<std::string> fails(Clock::time_point queued, const auto& satisfied) {
    const std::lock_guard lock{mutex_};
    const bool due = queued <= reported_at_;
    if ((!due && deserted_.empty()) || satisfied()) return std::nullopt;
    if (!due) return deserted_;
    reported_at_ = std::min(reported_at_, Clock::now());
    return latest_;
  }

 private:
  void change(const auto& edit) {
    const std::lock_guard lock{mutex_};
    edit();
    if (listener_) listener_();
  }

  std::mutex mutex_;
  std::string latest_;
  Clock::time_point reported_at_ = Clock::time_point::min();
  std::string deserted_;
  std::function<void()> listener_;
};

}  // namespace cannpp::inline CANNPP_ABI::os
