#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/spin_mutex.hpp>
#include <cannpp/runtime/detail/recorder.hpp>

#include <atomic>
#include <concepts>
#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// The capture that one stream is part of, if any. Thread-safe.
template <Backend B>
class CaptureSlot {
 public:
  /// The capture into which work on this stream goes at present, instead of running; 0 if there is none. No
  /// two captures on a device have the same number.
  [[nodiscard]] std::uint64_t capture_id() const noexcept { return id_.load(); }
  [[nodiscard]] bool capturing() const noexcept { return capture_id() != 0; }

  /// Null unless `capturing`.
  [[nodiscard]] std::shared_ptr<Recorder<B>> recorder() {
    if (!capturing()) [[likely]] {
      return nullptr;
    }
    const std::lock_guard lock{mutex_};
    return recorder_;
  }

  /// For the user's calls that wait for the stream or ask after it.
  void refuse_if_capturing() const {
    if (capturing()) refuse("the stream is being captured, so its work does not run until it is replayed");
  }

  /// Parts of a graph may be recorded on native streams of their own.
  void redirect(typename B::NativeStream target) noexcept { target_ = target; }

 protected:
  [[nodiscard]] typename B::NativeStream capture_target() const noexcept { return target_.load(); }

  /// With 0 and null, ends the capture.
  void set_capture(std::uint64_t id, std::shared_ptr<Recorder<B>> recorder) noexcept {
    const std::lock_guard lock{mutex_};
    recorder_.swap(recorder);
    id_ = id;
  }

  /// Makes a backend call that no capture may overlap. Returns false, instead, under capture.
  bool unless_capturing(const std::invocable auto& call) {
    const std::shared_lock lock{gate_};
    if (capturing()) return false;
    call();
    return true;
  }

  /// Waits for those calls, and keeps new ones out.
  [[nodiscard]] std::unique_lock<std::shared_mutex> close_gate() { return std::unique_lock{gate_}; }

 private:
  std::atomic<std::uint64_t> id_{0};
  std::atomic<typename B::NativeStream> target_{};
  std::shared_mutex gate_;
  SpinMutex mutex_;
  std::shared_ptr<Recorder<B>> recorder_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
