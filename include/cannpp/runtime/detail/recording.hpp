#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/capture_members.hpp>
#include <cannpp/runtime/detail/graph_contents.hpp>
#include <cannpp/runtime/detail/recorder.hpp>
#include <cannpp/runtime/detail/recording_rules.hpp>
#include <cannpp/runtime/detail/work.hpp>
#include <cannpp/runtime/graph_backend.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// A graph that is being captured, built or updated. It passes on to the backend what its rules admit, and
/// gathers all that this work needs.
template <HasGraphs B>
class Recording final : public Recorder<B>, public std::enable_shared_from_this<Recording<B>> {
  using Native = typename B::NativeStream;
  using Member = typename CaptureMembers<B>::Member;
  using Clock = typename CaptureMembers<B>::Clock;

 public:
  Recording(RecordingKind kind, std::shared_ptr<GraphCore<B>> core) : rules_{kind} {
    contents_.core = std::move(core);
  }

  /// `end` or `discard` must follow, also if this throws.
  void begin(const StreamLease<B>& origin) {
    const std::lock_guard lock{mutex_};
    rules_.open(origin.device).add(origin, this->shared_from_this());
    const Native stream = origin.stream.native();
    if (rules_.kind == RecordingKind::capture) native().begin_capture(stream);
    if (rules_.kind == RecordingKind::build) origin.stream.redirect(native().begin_build(stream));
  }

  /// The streams are free again when this returns, or when it throws and no section is open.
  GraphContents<B> end() {
    std::unique_lock lock{mutex_};
    rules_.check_may_end();
    try {
      const Member& origin = rules_.origin();
      rules_.members().check_joined();
      native().end(origin.lease.stream.native());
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
    const auto members = rules_.close();  // A stream that dies with it may run the user's destructors.
    GraphContents<B> contents = std::exchange(contents_, {});
    if (contents.core && rules_.kind != RecordingKind::update) contents.core->native.discard();
    lock.unlock();
    return contents;
  }

  /// Returns the task's index, and the graph that it belongs to.
  std::pair<std::size_t, std::weak_ptr<const void>> task(const StreamLease<B>& lease,
                                                         const std::function<void()>& work) {
    std::unique_lock lock{mutex_};
    Member& member = rules_.admitted(lease, "another task");
    contents_.task_places.push_back(contents_.holdings.tensors());
    const Holdings<B>& holdings = contents_.tasks.emplace_back();
    rules_.enter_task(member);
    rules_.with_sections(member, [&](Native stream) {
      native().task(stream, section(lock, member, [&] {
                      work();
                      if (holdings.calls == 0) refuse("the task holds no work");
                    }));
      return stream;
    });
    rules_.leave_task();
    return {contents_.tasks.size() - 1, contents_.core};
  }

  /// Returns what earlier replays may still need.
  std::shared_ptr<const void> update(std::size_t task, std::size_t calls, const std::function<void()>& work) {
    std::unique_lock lock{mutex_};
    Member& member = rules_.origin();
    const Holdings<B>& holdings = contents_.tasks.emplace_back();
    rules_.enter_task(member);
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
    Member& member = rules_.origin();
    const BranchCondition condition = condition_on(value, member.lease.device->id, comparison, constant);
    contents_.holdings.add(value, site);
    rules_.with_sections(member, [&](Native stream) {
      return native().branch(stream, condition, section(lock, member, then),
                             section(lock, member, otherwise));
    });
  }

  void parallel(const std::function<void()>& first, const std::function<void()>& second) {
    std::unique_lock lock{mutex_};
    Member& member = rules_.origin();
    const auto tell = [&](ParallelStep step) {
      member.lease.device->observers.tell(&Observer<B>::parallel_step, member.lease, step);
    };
    const Section<B> apart = [&](Native side) {
      tell(ParallelStep::second);
      member.spare_workspaces.clear();
      return section(lock, member, second)(side);
    };
    tell(ParallelStep::first);
    rules_.with_sections(member, [&](Native stream) {
      return native().parallel(stream, section(lock, member, first), apart);
    });
    tell(ParallelStep::after_both);
  }

  void admit(const StreamLease<B>& lease, const Work<B>& work) override {
    const std::lock_guard lock{mutex_};
    rules_.check_kind(work.kind);
    for (const Operand<B>& operand : work.operands) check_holdable(operand, lease.device->id);
    rules_.member_of(lease).count_call();
    lease.stream.mirror_limit_to_target();
    Holdings<B>& into = holdings();
    if (into.calls == max_calls_) refuse("the update makes more calls than the task's {}", max_calls_);
    for (const Operand<B>& operand : work.operands) into.add(operand, work.site);
    into.add({"workspace", work.workspace, Access::write}, work.site);
    ++into.calls;
  }

  std::shared_ptr<Allocation<B>> take_workspace(const StreamLease<B>& lease, std::size_t bytes) override {
    std::unique_lock lock{mutex_};
    std::shared_ptr<Allocation<B>> workspace = rules_.member_of(lease).take_workspace();
    if (!workspace || workspace->block->bytes() < bytes) {
      lock.unlock();  // The pool may wait, and may run the user's destructors.
      workspace = std::make_shared<Allocation<B>>(lease.device, MemorySpace::device,
                                                  lease.device->allocate(MemorySpace::device, bytes));
      lock.lock();
      rules_.check_open();
    }
    holdings().add_workspace(workspace);
    return workspace;
  }

  void keep_workspace(const StreamLease<B>& lease, std::shared_ptr<Allocation<B>> workspace) override {
    const std::lock_guard lock{mutex_};
    Member* const member = rules_.is_open() ? rules_.members().find(lease) : nullptr;
    if (member != nullptr) member->spare_workspaces.push_back(std::move(workspace));
  }

  void hold(std::shared_ptr<const void> object) override {
    const std::lock_guard lock{mutex_};
    rules_.check_open();
    holdings().add_object(std::move(object));
  }

  const StreamPlace<B>& replay_place() override {
    const std::lock_guard lock{mutex_};
    rules_.check_open();
    contents_.core->needs_place = true;
    return contents_.core->place;
  }

  void launch_host(const StreamLease<B>& lease, std::shared_ptr<HostCall> function) override {
    const std::lock_guard lock{mutex_};
    rules_.admitted(lease, "a host function");
    contents_.holdings.add_object(function);
    native().launch_host(lease.stream.native(), *function);
  }

  std::shared_ptr<const CapturedRecord<B>> record(const StreamLease<B>& lease,
                                                  typename B::NativeEvent event) override {
    const std::lock_guard lock{mutex_};
    const Member& member = rules_.admitted(lease, "an event");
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
      if (live->rules_.is_open() && live->rules_.members().find(lease) == nullptr) {
        refuse("the event belongs to a capture that is still open");
      }
    }

    std::weak_ptr<Recording> recording;
    Clock clock;
  };

  /// False if the capture has ended.
  bool wait(const StreamLease<B>& lease, typename B::NativeEvent event, const Clock& clock) {
    const std::lock_guard lock{mutex_};
    if (!rules_.is_open()) return false;
    CaptureMembers<B>& members = rules_.members();
    const bool joins = members.find(lease) == nullptr;
    if (joins) members.add(lease, this->shared_from_this());
    try {
      Member& member = rules_.admitted(lease, "an event");
      native().wait(lease.stream.native(), event);
      member.catch_up_with(clock);
    } catch (...) {
      if (joins) members.remove_last();
      throw;
    }
    return true;
  }

  NativeGraph<B>& native() const noexcept { return contents_.core->native; }

  Holdings<B>& holdings() noexcept { return rules_.in_task() ? contents_.tasks.back() : contents_.holdings; }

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

  std::mutex mutex_;
  GraphContents<B> contents_;
  RecordingRules<B> rules_;
  std::size_t max_calls_ = SIZE_MAX;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
