#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/memory/timeline.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// The work on memory that the application has lent for a scope only. Nothing can keep such memory alive, so
/// the end of the scope waits for that work instead. Thread-safe.
template <Backend B>
class Loan {
 public:
  /// Calls refuse the memory from now on.
  void end() noexcept { ended_ = true; }
  [[nodiscard]] bool ended() const noexcept { return ended_.load(); }

  void note_use(const StreamLease<B>& lease, Ticket ticket) {
    const std::lock_guard lock{mutex_};
    const auto known = std::ranges::find(uses_, &lease.stream, &Use::stream);
    if (known == uses_.end()) return uses_.push_back({lease.device, &lease.stream, ticket});
    known->ticket = std::max(known->ticket, ticket);
  }

  /// Waits for each stream that may still use the memory. Its failures stay for its next synchronise.
  void wait(std::string_view destructor) noexcept {
    std::unique_lock lock{mutex_};
    const std::vector<Use> uses = std::exchange(uses_, {});
    lock.unlock();
    for (const Use& use : uses) {
      if (use.stream->timeline.reached(use.ticket)) continue;
      use.device->clean_up(destructor, [&] {
        use.device->streams.wait(*use.stream);
        // A borrowed stream is awaited through an event, and recording that may have failed.
        for (; !use.stream->timeline.reached(use.ticket); std::this_thread::yield()) use.stream->poll();
      });
    }
  }

 private:
  struct Use {
    DevicePtr<B> device;  // Another shared library's, if the stream was made there.
    typename StreamLease<B>::Entry* stream;
    Ticket ticket;
  };

  std::atomic<bool> ended_{false};
  std::mutex mutex_;
  std::vector<Use> uses_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
