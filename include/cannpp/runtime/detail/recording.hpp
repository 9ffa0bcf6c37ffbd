#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/capture_members.hpp>
#include <cannpp/runtime/detail/graph_contents.hpp>
#include <cannpp/runtime/detail/recorder.hpp>
#include <cannpp/runtime/detail/work.hpp>
#include <cannpp/runtime/graph_backend.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

enum class RecordingKind { capture, build, update };

/// A graph that is being captured, built or updated. It refuses what any backend would, before the backend
/// sees it: so the messages are the same everywhere, and the recording can go on.
template <HasGraphs B>
class Recording final : public Recorder<B>, public std::enable_shared_from_this<Recording<B>> {
  using Native = typename B::NativeStream;
  using Member = typename CaptureMembers<B>::Member;
  using Clock = typename CaptureMembers<B>::Clock;

 public:
  Recording(RecordingKind kind, std::shared_ptr<GraphCore<B>> core) : kind_{kind} {
    contents_.core = std::move(core);
  }

  /// `end` or `discard` must follow, also if this throws.
  void begin(const StreamLease<B>& origin) {
    const std::lock_guard lock{mutex_};
    members_ = std::make_unique<CaptureMembers<B>>(origin.device);
    members_->add(origin, this->shared_from_this());
    if (kind_ == RecordingKind::capture) native().begin_capture(origin.stream.native());
    if (kind_ == RecordingKind::build) origin.stream.redirect(native().begin_build(origin.stream.native()));
  }

  /// The streams are free again when this returns, or when it throws and no section is open.
  GraphContents<B> end() {
    std::unique_lock lock{mutex_};
    check_open();
    if (open_sections_ > 0) refuse("this cannot be done inside a task, a branch or a parallel part");
    try {
      check_whole();
      members_->check_joined();
      native().end(members_->origin().lease.stream.native());
    } catch (...) {
      lock.unlock();
      discard();
      throw;
    }
    lock.unlock();
    return discard();
  }

  /// Frees the streams, and returns what has been gathered.
  GraphContents<B> discard() {
    std::unique_lock lock{mutex_};
    const auto members = std::move(members_);  // A stream that dies with it may run the user's destructors.
    GraphContents<B> contents = std::exchange(contents_, {});
    if (contents.core && kind_ != RecordingKind::update) contents.core->native.discard();
    lock.unlock();
    return contents;
  }

  /// Returns the task's index, and the graph that it belongs to.
  std::pair<std::size_t, std::weak_ptr<const void>> task(const StreamLease<B>& lease,
                                                         const std::function<void()>& work) {
    std::unique_lock lock{mutex_};
    Member& member = admitted(lease, "another task");
    contents_.task_places.push_back(contents_.holdings.tensors());
    const Holdings<B>& holdings = contents_.tasks.emplace_back();
    in_task_ = &member;
    with_sections(member, [&](Native stream) {
      native().task(stream, section(lock, member, [&] {
                      work();
                      if (holdings.calls == 0) refuse("the task holds no work");
                    }));
      return stream;
    });
    in_task_ = nullptr;
    return {contents_.tasks.size() - 1, contents_.core};
  }

  /// Returns what earlier replays may still need.
  std::shared_ptr<const void> update(std::size_t task, std::size_t calls, const std::function<void()>& work) {
    std::unique_lock lock{mutex_};
    Member& member = members_->origin();
    const Holdings<B>& holdings = contents_.tasks.emplace_back();
    in_task_ = &member;
    max_calls_ = calls;
    return native().update(member.lease.stream.native(), task, section(lock, member, [&] {
                             work();
                             if (holdings.calls == calls) return;
                             refuse("the update makes {} calls, but the task has {}", holdings.calls, calls);
                           }));
  }

  void branch(const CallSite& site, const Operand<B>& value, Comparison comparison, std::int64_t constant,
              const std::function<void()>& then, const std::function<void()>& otherwise) {
    std::unique_lock lock{mutex_};
    check_whole();
    Member& member = members_->origin();
    const BranchCondition condition = condition_on(value, member.lease.device->id, comparison, constant);
    contents_.holdings.add(value, site);
    with_sections(member, [&](Native stream) {
      return native().branch(stream, condition, section(lock, member, then),
                             section(lock, member, otherwise));
    });
  }

  void parallel(const std::function<void()>& first, const std::function<void()>& second) {
    std::unique_lock lock{mutex_};
    check_whole();
    Member& member = members_->origin();
    const auto tell = [&](ParallelStep step) {
      member.lease.device->observers.tell(&Observer<B>::parallel_step, member.lease, step);
    };
    const Section<B> apart = [&](Native side) {
      tell(ParallelStep::second);
      member.spare_workspaces.clear();
      return section(lock, member, second)(side);
    };
    tell(ParallelStep::first);
    with_sections(member, [&](Native stream) {
      return native().parallel(stream, section(lock, member, first), apart);
    });
    tell(ParallelStep::after_both);
  }

  void admit(const StreamLease<B>& lease, const Work<B>& work) override {
    const std::lock_guard lock{mutex_};
    check_kind(work.kind);
    for (const Operand<B>& operand : work.operands) check_holdable(operand, lease.device->id);
    member_of(lease).count_call();
    lease.stream.mirror_limit_to_target();
    Holdings<B>& into = holdings();
    if (into.calls == max_calls_) refuse("the update makes more calls than the task's {}", max_calls_);
    for (const Operand<B>& operand : work.operands) into.add(operand, work.site);
    into.add({"workspace", work.workspace, Access::write}, work.site);
    ++into.calls;
  }

  std::shared_ptr<Allocation<B>> take_workspace(const StreamLease<B>& lease, std::size_t bytes) override {
    std::unique_lock lock{mutex_};
    std::shared_ptr<Allocation<B>> workspace = member_of(lease).take_workspace();
    if (!workspace || workspace->block->bytes() < bytes) {
      lock.unlock();  // The pool may wait, and may run the user's destructors.
      workspace = std::make_shared<Allocation<B>>(lease.device, MemorySpace::device,
                                                  lease.device->allocate(MemorySpace::device, bytes));
      lock.lock();
      check_open();
    }
    holdings().add_workspace(workspace);
    return workspace;
  }

  void keep_workspace(const StreamLease<B>& lease, std::shared_ptr<Allocation<B>> workspace) override {
    const std::lock_guard lock{mutex_};
    Member* const member = members_ ? members_->find(lease) : nullptr;
    if (member != nullptr) member->spare_workspaces.push_back(std::move(workspace));
  }

  void hold(std::shared_ptr<const void> object) override {
    const std::lock_guard lock{mutex_};
    check_open();
    holdings().add_object(std::move(object));
  }

  const StreamPlace<B>& replay_place() override {
    const std::lock_guard lock{mutex_};
    check_open();
    contents_.core->needs_place = true;
    return contents_.core->place;
  }

  void launch_host(const StreamLease<B>& lease, std::shared_ptr<HostCall> function) override {
    const std::lock_guard lock{mutex_};
    admitted(lease, "a host function");
    contents_.holdings.add_object(function);
    native().launch_host(lease.stream.native(), *function);
  }

  std::shared_ptr<const CapturedRecord<B>> record(const StreamLease<B>& lease,
                                                  typename B::NativeEvent event) override {
    const std::lock_guard lock{mutex_};
    const Member& member = admitted(lease, "an event");
    auto point = std::make_shared<Point>(this->weak_from_this(), member.clock);
    native().record(lease.stream.native(), event);
    return point;
  }

 private:
  struct Point final : CapturedRecord<B> {
    Point(std::weak_ptr<Recording> within, Clock at) : recording{std::move(within)}, clock{std::move(at)} {}

    void hold_back(const StreamLease<B>& lease, typename B::NativeEvent event) const override {
      const auto live = recording.lock();
      if (!live || !live->wait(lease, event, clock)) {
        refuse("the event was last recorded in a capture that has ended");
      }
    }

    void check_replaceable(const StreamLease<B>& lease) const override {
      const auto live = recording.lock();
      if (!live) return;
      const std::lock_guard lock{live->mutex_};
      if (live->members_ && !live->members_->find(lease))
        refuse("the event belongs to a capture that is still open");
    }

    std::weak_ptr<Recording> recording;
    Clock clock;
  };

  /// False if the capture has ended.
  bool wait(const StreamLease<B>& lease, typename B::NativeEvent event, const Clock& clock) {
    const std::lock_guard lock{mutex_};
    if (!members_) return false;
    const bool joins = members_->find(lease) == nullptr;
    if (joins) members_->add(lease, this->shared_from_this());
    try {
      Member& member = admitted(lease, "an event");
      native().wait(lease.stream.native(), event);
      member.catch_up_with(clock);
    } catch (...) {
      if (joins) members_->remove_last();
      throw;
    }
    return true;
  }

  NativeGraph<B>& native() const noexcept { return contents_.core->native; }

  void check_open() const {
    if (!members_) refuse("the recording has ended");
  }

  void check_whole() const {
    check_open();
    if (broken_) refuse("an exception has left a task, a branch or a parallel part of this graph unfinished");
  }

  void check_kind(WorkKind kind) const {
    if (kind == WorkKind::signal) refuse("this call cannot be part of a graph");
    if (in_task_ != nullptr && (kind == WorkKind::copy || kind == WorkKind::fill)) {
      refuse("a task takes only operators and kernels, not a copy or fill");
    }
  }

  Member& member_of(const StreamLease<B>& lease) const {
    check_whole();
    Member* const member = members_->find(lease);
    if (member == nullptr) refuse("the stream is not part of this capture");
    if (in_task_ != nullptr && in_task_ != member) refuse("another stream of this capture is inside a task");
    return *member;
  }

  /// For a call that only a capture takes, and only outside its tasks.
  Member& admitted(const StreamLease<B>& lease, std::string_view what) const {
    Member& member = member_of(lease);
    if (in_task_ != nullptr) refuse("a task takes only operators and kernels, not {}", what);
    if (kind_ == RecordingKind::build) refuse("{} can be part of a Capture, but not of a GraphBuilder", what);
    member.count_call();
    return member;
  }

  Holdings<B>& holdings() noexcept {
    return in_task_ != nullptr ? contents_.tasks.back() : contents_.holdings;
  }

  /// The user's function runs without the lock.
  static Section<B> section(std::unique_lock<std::mutex>& lock, Member& member, std::function<void()> work) {
    return [&lock, &stream = member.lease.stream, run = std::move(work)](Native into) {
      stream.redirect(into);
      lock.unlock();
      try {
        if (run) run();
      } catch (...) {
        lock.lock();
        throw;
      }
      lock.lock();
      return stream.native();
    };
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

  const RecordingKind kind_;
  std::mutex mutex_;
  GraphContents<B> contents_;
  std::unique_ptr<CaptureMembers<B>> members_;  // Null once the recording has ended.
  const Member* in_task_ = nullptr;
  std::size_t max_calls_ = SIZE_MAX;
  int open_sections_ = 0;
  bool broken_ = false;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
