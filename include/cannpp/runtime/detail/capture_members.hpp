#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/allocation.hpp>
#include <cannpp/runtime/detail/observer.hpp>
#include <cannpp/runtime/detail/recorder.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// The streams of one capture, which it keeps open, and how much of each other's work they have waited for.
/// They leave the capture when this dies. The caller locks, and has the device bound.
template <Backend B>
class CaptureMembers {
 public:
  /// For each member, by its index, how many of its calls come before some point.
  using Clock = std::vector<std::size_t>;

  struct Member {
    Member(const StreamLease<B>& stream, std::size_t place) : lease{stream}, index{place}, clock(place + 1) {}

    void count_call() noexcept { ++clock[index]; }

    void catch_up_with(const Clock& other) {
      clock.resize(std::max(clock.size(), other.size()));
      for (std::size_t at = 0; at < other.size(); ++at) clock[at] = std::max(clock[at], other[at]);
    }

    /// Null if there is no spare one.
    std::shared_ptr<Allocation<B>> take_workspace() noexcept {
      if (spare_workspaces.empty()) return nullptr;
      std::shared_ptr<Allocation<B>> workspace = std::move(spare_workspaces.back());
      spare_workspaces.pop_back();
      return workspace;
    }

    const StreamLease<B> lease;
    const std::size_t index;
    Clock clock;

    /// Calls share one, unless two threads make them at once: their kernels may then alternate.
    std::vector<std::shared_ptr<Allocation<B>>> spare_workspaces;
  };

  explicit CaptureMembers(DevicePtr<B> device)
      : device_{std::move(device)}, id_{device_->streams.open_capture()} {}
  CaptureMembers(const CaptureMembers&) = delete;
  CaptureMembers& operator=(const CaptureMembers&) = delete;

  ~CaptureMembers() {
    while (!members_.empty()) remove_last();
    device_->streams.close_capture();
  }

  [[nodiscard]] Member& origin() const noexcept { return *members_.front(); }

  /// Null for a stream that is not in this capture.
  [[nodiscard]] Member* find(const StreamLease<B>& lease) const noexcept {
    for (const auto& member : members_) {
      if (&member->lease.stream == &lease.stream) return member.get();
    }
    return nullptr;
  }

  /// From now on the library keeps its hands off the native stream, so native capture may begin.
  Member& add(const StreamLease<B>& lease, std::shared_ptr<Recorder<B>> recorder) {
    auto member = std::make_unique<Member>(lease, members_.size());
    members_.reserve(members_.size() + 1);
    lease.stream.enter_capture(id_, std::move(recorder));
    members_.push_back(std::move(member));
    lease.device->observers.tell(&Observer<B>::capture_entered, lease, id_);
    return *members_.back();
  }

  void remove_last() noexcept {
    const StreamLease<B>& lease = members_.back()->lease;
    lease.device->observers.tell(&Observer<B>::capture_left, lease, id_);
    lease.stream.leave_capture();
    members_.pop_back();
  }

  /// Every call counts, also a record or a wait: CANN wants each stream to end with an awaited record.
  void check_joined() const {
    const Clock& seen = origin().clock;
    const auto loose = std::ranges::count_if(members_, [&](const auto& member) {
      return member->index >= seen.size() || seen[member->index] < member->clock[member->index];
    });
    if (loose == 0) return;
    refuse(
        "{} of the capture's streams did not rejoin the one on which it began: end each with a record, and "
        "wait for that event",
        loose);
  }

 private:
  DevicePtr<B> device_;
  std::uint64_t id_;
  std::vector<std::unique_ptr<Member>> members_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
