#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/memory/timeline.hpp>
#include <cannpp/runtime/detail/host_function.hpp>
#include <cannpp/runtime/detail/recording.hpp>
#include <cannpp/runtime/detail/work.hpp>
#include <cannpp/runtime/event.hpp>

#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <new>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// A finished graph. Thread-safe; callers have the device bound.
///
/// Replays and updates take turns, since they share workspaces. So the last one to be queued is the last to
/// end, and no memory needs a stamp before the graph lets go of it.
template <HasGraphs B>
class GraphState {
 public:
  GraphState(DevicePtr<B> home, GraphContents<B> contents)
      : device{std::move(home)}, contents_{std::move(contents)}, turn_{device} {}

  ~GraphState() {
    // A forked child must not destroy the parent's native graph.
    if (device->inherited())
      std::ignore = new (std::nothrow) std::shared_ptr<GraphCore<B>>{std::move(contents_.core)};
    device->clean_up("~Graph", [&] {
      contents_.holdings.add_object(std::move(contents_.core));
      for (Holdings<B>& task : contents_.tasks) contents_.holdings.take_over(task);
      retire(std::exchange(contents_.holdings, {}));
    });
  }

  const DevicePtr<B> device;

  [[nodiscard]] auto native() const noexcept { return contents_.core->native.native(); }

  [[nodiscard]] bool is(const std::weak_ptr<const void>& graph) const noexcept {
    return graph.lock() == contents_.core;
  }

  void replay(const StreamLease<B>& lease, const CallSite& site) {
    const std::lock_guard lock{mutex_};
    check_stream(lease);
    if (!half_updated_.empty()) refuse("an update of a task has failed part of the way; update it again");
    GraphCore<B>& core = *contents_.core;
    const auto herald = core.needs_place ? std::make_shared<Herald>(lease, core.place) : nullptr;
    take_turn(lease, herald, [&] {
      const Work<B> work{WorkKind::graph, site, operands()};
      const Observed<B> observed{lease, work};
      core.native.launch(lease.stream.native(), herald.get());
    });
    if (herald) lease.stream.timeline.release_finished();
  }

  void update(const StreamLease<B>& lease, std::size_t task, const std::function<void()>& work) {
    const std::lock_guard lock{mutex_};
    check_stream(lease);
    Holdings<B>& holdings = contents_.tasks[task];
    operands_.clear();
    take_turn(lease, nullptr, [&] {
      const auto recording = std::make_shared<Recording<B>>(RecordingKind::update, contents_.core);
      std::shared_ptr<const void> old_work;
      updating_ = true;
      try {
        recording->begin(lease);
        old_work = recording->update(task, holdings.calls, work);
      } catch (...) {
        updating_ = false;
        // CANN replaces kernel after kernel, so the task may now be a mixture of old and new.
        if (GraphContents<B> part = recording->discard(); !part.tasks.empty() && part.tasks[0].calls > 0) {
          half_updated_.insert(task);
          holdings.take_over(part.tasks[0]);
        }
        throw;
      }
      updating_ = false;
      half_updated_.erase(task);
      holdings.add_object(std::move(old_work));
      retire(std::exchange(holdings, std::move(recording->discard().tasks[0])));
    });
  }

 private:
  /// Runs ahead of a replay, and tells the user's code in it which stream its failures belong to.
  struct Herald final : HostCall {
    Herald(const StreamLease<B>& lease, StreamPlace<B>& target) : own{lease}, of_graph{target} {}

    std::exception_ptr run() noexcept override {
      own.stream->timeline.mark_finished(own.earlier_work);  // Lets a loop of replays free earlier heralds.
      of_graph = own;
      return nullptr;
    }

    StreamPlace<B> own;
    StreamPlace<B>& of_graph;
  };

  void check_stream(const StreamLease<B>& lease) const {
    device->require_same("the graph", *lease.device);
    if (updating_) refuse("this graph is being updated");
    if (lease.stream.capturing()) refuse("the stream is being captured, and graphs do not nest");
  }

  void take_turn(const StreamLease<B>& lease, const std::shared_ptr<Herald>& herald,
                 const std::invocable auto& queue) {
    if (last_stream_ != &lease.stream) turn_.hold_back(lease);
    const auto pass_on = [&] {
      last_device_ = lease.device;
      last_stream_ = &lease.stream;
      last_ticket_ = lease.stream.timeline.issue();
      if (herald) lease.stream.timeline.hold(last_ticket_, herald);
      turn_.record_on(lease);
    };
    try {
      queue();
    } catch (...) {
      reporting("Graph", pass_on);  // Part of the work may have been queued.
      throw;
    }
    pass_on();
  }

  /// Listed on demand, so that updating each of many tasks takes no quadratic time.
  Operands<B> operands() {
    if (operands_.empty()) contents_.list(operands_);
    return operands_;
  }

  /// Never waits.
  void retire(const Holdings<B>& holdings) {
    if (last_stream_ == nullptr) return;
    last_stream_->update_progress();
    if (last_stream_->timeline.reached(last_ticket_)) return;
    holdings.hand_to(last_device_, last_stream_->timeline, last_ticket_);
    // Another library's stream may outlast this device, which must be open to unload a binary.
    if (last_device_ != device) last_stream_->timeline.hold(last_ticket_, device);
    last_stream_->timeline.release_finished();  // For a program that updates and never synchronises.
  }

  std::recursive_mutex mutex_;  // An update runs the user's function, whose call on this graph is an Error.
  GraphContents<B> contents_;
  std::vector<Operand<B>> operands_;
  std::set<std::size_t> half_updated_;
  bool updating_ = false;

  EventState<B> turn_;
  DevicePtr<B> last_device_;  // Keeps `last_stream_` valid, even if another shared library opened it.
  StreamState<B>* last_stream_ = nullptr;
  Ticket last_ticket_ = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
