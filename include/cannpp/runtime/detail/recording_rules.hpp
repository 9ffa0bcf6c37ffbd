#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/capture_members.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>
#include <cannpp/runtime/detail/work.hpp>

#include <concepts>
#include <memory>
#include <string_view>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

enum class RecordingKind { capture, build, update };

/// Which calls a recording takes at present, and from which streams. It refuses what any backend would,
/// before the backend sees it: so the messages are the same everywhere, and the recording can go on. The
/// caller locks.
template <Backend B>
class RecordingRules {
  using Native = typename B::NativeStream;
  using Member = typename CaptureMembers<B>::Member;

 public:
  explicit RecordingRules(RecordingKind of) noexcept : kind{of} {}

  const RecordingKind kind;

  CaptureMembers<B>& open(const DevicePtr<B>& device) {
    members_ = std::make_unique<CaptureMembers<B>>(device);
    return *members_;
  }

  /// The streams leave the recording when the result dies.
  [[nodiscard]] std::unique_ptr<CaptureMembers<B>> close() noexcept { return std::move(members_); }

  [[nodiscard]] bool is_open() const noexcept { return members_ != nullptr; }

  /// Only while it is open.
  [[nodiscard]] CaptureMembers<B>& members() const noexcept { return *members_; }

  void enter_task(const Member& member) noexcept { in_task_ = &member; }
  void leave_task() noexcept { in_task_ = nullptr; }
  [[nodiscard]] bool in_task() const noexcept { return in_task_ != nullptr; }

  void check_open() const {
    if (!is_open()) refuse("the recording has ended");
  }

  void check_may_end() const {
    check_open();
    if (open_sections_ > 0) refuse("this cannot be done inside a task, a branch or a parallel part");
  }

  void check_kind(WorkKind work) const {
    if (work == WorkKind::signal) refuse("this call cannot be part of a graph");
    if (in_task() && (work == WorkKind::copy || work == WorkKind::fill)) {
      refuse("a task takes only operators and kernels, not a copy or fill");
    }
  }

  /// The stream on which the recording began, if it can go on.
  [[nodiscard]] Member& origin() const {
    check_whole();
    return members_->origin();
  }

  /// For an operator, kernel, copy or fill.
  [[nodiscard]] Member& member_of(const StreamLease<B>& lease) const {
    check_whole();
    Member* const member = members_->find(lease);
    if (member == nullptr) refuse("the stream is not part of this capture");
    if (in_task() && in_task_ != member) refuse("another stream of this capture is inside a task");
    return *member;
  }

  /// Counts a call that only a capture takes, and only outside its tasks.
  Member& admitted(const StreamLease<B>& lease, std::string_view what) const {
    Member& member = member_of(lease);
    if (in_task()) refuse("a task takes only operators and kernels, not {}", what);
    if (kind == RecordingKind::build) refuse("{} can be part of a Capture, but not of a GraphBuilder", what);
    member.count_call();
    return member;
  }

  /// Makes a backend call that runs sections. No backend can take back half of one.
  void with_sections(Member& member, const std::invocable<Native> auto& call) {
    const Native stream = member.lease.stream.native();
    ++open_sections_;
    try {
      member.lease.stream.redirect(call(stream));
    } catch (...) {
      --open_sections_;
      member.lease.stream.redirect(stream);
      broken_ = true;
      throw;
    }
    --open_sections_;
  }

 private:
  void check_whole() const {
    check_open();
    if (broken_) refuse("an exception has left a task, a branch or a parallel part of this graph unfinished");
  }

  std::unique_ptr<CaptureMembers<B>> members_;
  const Member* in_task_ = nullptr;
  int open_sections_ = 0;
  bool broken_ = false;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
