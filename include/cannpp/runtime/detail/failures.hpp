#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/memory/timeline.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <concepts>
#include <exception>
#include <mutex>
#include <optional>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// The first asynchronous failure on a stream that the user has not been told of. Thread-safe.
class PendingFailure {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// Keeps `cause` unless an earlier one waits. A synchronise that covers `ticket` will report what is kept.
  void keep(std::exception_ptr cause, Ticket ticket) noexcept {
    const std::lock_guard lock{mutex_};
    ticket_ = cause_ ? std::min(ticket_, ticket) : ticket;
    if (cause_) return;
    cause_ = std::move(cause);
    seen_at_ = std::chrono::steady_clock::now();
    waiting_ = true;
  }

  [[nodiscard]] bool waiting() const noexcept { return waiting_.load(); }

  /// What waits, whether or not it is due.
  [[nodiscard]] std::exception_ptr peek() noexcept {
    if (!waiting()) return nullptr;
    const std::lock_guard lock{mutex_};
    return cause_;
  }

  /// If `cause` still waits, a synchronise that covers `ticket` will report it.
  void make_due(const std::exception_ptr& cause, Ticket ticket) noexcept {
    const std::lock_guard lock{mutex_};
    if (cause_ == cause) ticket_ = std::min(ticket_, ticket);
  }

  /// When the failure among the work up to `ticket` was seen; the end of time if there is none.
  [[nodiscard]] Time seen_at(Ticket ticket) noexcept {
    const std::lock_guard lock{mutex_};
    return cause_ && ticket_ <= ticket ? seen_at_ : Time::max();
  }

  /// The failure among the work up to `ticket`, which then counts as reported. With `only`, no other is
  /// taken.
  std::exception_ptr take(Ticket ticket, const std::exception_ptr& only = nullptr) noexcept {
    const std::lock_guard lock{mutex_};
    if (ticket_ > ticket || (only && only != cause_)) return nullptr;
    waiting_ = false;
    return std::exchange(cause_, nullptr);
  }

 private:
  std::atomic<bool> waiting_{false};
  std::mutex mutex_;
  std::exception_ptr cause_;
  Ticket ticket_ = 0;
  Time seen_at_;
};

/// Remembers the fault that killed a device. Thread-safe.
class DeviceHealth {
 public:
  [[nodiscard]] bool lost() const noexcept { return lost_.load(); }

  [[gnu::cold]] void lose(const DeviceLost& fault) {
    const std::lock_guard lock{mutex_};
    if (!fault_) fault_.emplace(fmt::format("the device is lost: {}", fault.what()), fault.code());
    lost_ = true;
  }

  /// What a backend call throws, or null. The loss of the device is remembered instead.
  std::exception_ptr failure_of(const std::invocable auto& call) noexcept {
    try {
      call();
    } catch (const DeviceLost& fault) {
      lose(fault);
    } catch (...) {
      return std::current_exception();
    }
    return nullptr;
  }

  void throw_if_lost() const {
    if (lost()) throw_fault();
  }

 private:
  [[noreturn, gnu::cold]] void throw_fault() const { throw DeviceLost{*fault_}; }

  std::atomic<bool> lost_{false};
  std::mutex mutex_;
  std::optional<DeviceLost> fault_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
