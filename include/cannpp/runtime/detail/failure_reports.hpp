#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/memory/timeline.hpp>
#include <cannpp/runtime/detail/failures.hpp>

#include <atomic>
#include <concepts>
#include <exception>
#include <mutex>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// Sees that each failure of one stream is reported once, and that the stream then takes new work. A backend
/// that StopsOnFailure repeats it until then. Thread-safe; callers have the device bound.
template <Backend B>
class FailureReports {
 public:
  FailureReports(B& backend, DeviceHealth& health) noexcept : backend_{backend}, health_{health} {}

  PendingFailure failure;

  /// Runs a backend call that waits for the work up to `ticket`, and keeps the failure that it throws.
  void await(const std::invocable auto& call, Ticket ticket) noexcept {
    wait_out_report();
    const unsigned resumed_before = resumed_.load();
    if (std::exception_ptr cause = health_.failure_of(call)) {
      const std::lock_guard lock{mutex_};
      const bool repeated = resume_owed_ || resumed_ != resumed_before;
      if (!repeated) failure.keep(std::move(cause), ticket);
    }
  }

  /// Whether a failure is yet to be reported. If not, the stream takes new work.
  [[nodiscard]] bool has_failure() noexcept {
    if (failure.waiting()) return true;
    wait_out_report();
    return false;
  }

  /// The failure among the work up to `ticket`, if any, which then counts as reported.
  std::exception_ptr take_failure(Ticket ticket, const std::exception_ptr& only = nullptr) {
    if (!has_failure()) return nullptr;
    const std::lock_guard lock{mutex_};
    reporting_ = true;
    std::exception_ptr cause = failure.take(ticket, only);
    if (cause && StopsOnFailure<B>) resume_owed_ = true;
    if (attached_) resume_if_owed(native_);
    reporting_ = false;
    return cause;
  }

  void throw_failure(Ticket ticket) {
    health_.throw_if_lost();
    if (const std::exception_ptr cause = take_failure(ticket)) throw_async(cause);
  }

  /// Whether the native stream still stands at a failure that has been reported.
  [[nodiscard]] bool resume_owed() const noexcept { return resume_owed_.load(); }

 protected:
  /// A stream that no handle names cannot be touched, so it resumes when it is borrowed again.
  void attach(typename B::NativeStream native) {
    const std::lock_guard lock{mutex_};
    resume_if_owed(native);
    native_ = native;
    attached_ = true;
  }

  void detach() noexcept {
    const std::lock_guard lock{mutex_};
    attached_ = false;
  }

 private:
  /// The debt lapses if `native` is another stream than the one that failed.
  void resume_if_owed([[maybe_unused]] typename B::NativeStream native) {
    if (!resume_owed_) return;
    if constexpr (StopsOnFailure<B>) {
      if (native == native_) backend_.resume(native);
    }
    ++resumed_;
    resume_owed_ = false;
  }

  /// Another thread may have taken the failure, and not yet resumed the stream. Work that followed this
  /// thread's synchronise would then be skipped, unnoticed.
  void wait_out_report() noexcept {
    if (!reporting_.load()) return;
    const std::lock_guard lock{mutex_};
  }

  B& backend_;
  DeviceHealth& health_;

  std::mutex mutex_;  // Guards the rest, of which the atomics are also read without it.
  std::atomic<bool> reporting_{false};
  std::atomic<bool> resume_owed_{false};
  std::atomic<unsigned> resumed_{0};
  typename B::NativeStream native_{};
  bool attached_ = false;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
