#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/observe/checker/describe.hpp>
#include <cannpp/observe/checker/launch.hpp>
#include <cannpp/observe/checker/listeners.hpp>
#include <cannpp/observe/checker/memory_map.hpp>
#include <cannpp/observe/checker/order.hpp>
#include <cannpp/observe/checker/scope.hpp>
#include <cannpp/observe/checker/weak_map.hpp>
#include <cannpp/runtime/detail/observer.hpp>
#include <cannpp/runtime/detail/work.hpp>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// The one observer behind all Checkers of a backend. It follows every device, since peer copies and signals
/// cross them, and reports only on those that have a Checker. No user's code runs under its lock.
template <Backend B>
class Watcher final : public Observer<B> {
  using Lease = StreamLease<B>;
  using Ended = typename Observer<B>::Ended;
  using Lock = std::unique_lock<std::mutex>;

 public:
  void add_listener(const Listener& listener) {
    const Lock lock{mutex_};
    if (!listeners_.any_for(listener.device)) memory_.count_device_as_written(listener.device);
    listeners_.add(listener);
  }

  /// First tells it what was found late. What it throws then goes to the error handler.
  void remove_listener(const Listener& listener) noexcept {
    for (bool more = true; std::exchange(more, false);) {
      reporting("~Checker", [&] {
        Lock lock{mutex_};
        auto& late = live_.order.late_findings;
        const auto found = std::ranges::find(late, listener.device, &Finding::device);
        if (found == late.end()) return listeners_.remove(listener);
        more = true;
        const Finding finding = *found;
        late.erase(found);
        listeners_.tell(finding, lock);
      });
    }
  }

  void vet(const Lease& lease, const Work<B>& work) override {
    Lock lock{mutex_};
    if (work.kind == WorkKind::host_function) memory_.note_host_function();
    if (work.signal != nullptr) {
      // Already now, since another thread may see the waiter go on before this call has returned.
      if (!work.signal->waits) live_.order.raise(lane_of(live_, lease), signal_of(work), work.signal->value);
      return;
    }
    Scope<B>* const scope = scope_of(lease);
    if (scope == nullptr) return;

    Launch launch = launch_of(work, memory_);
    launch.call->serial = ++calls_;
    launch.checked_by = checked_by(lease, work);
    if (scope != &live_) static_cast<Capture<B>*>(scope)->isolate(launch);
    const Lane lane = lane_of(*scope, lease);
    if (const std::optional<Finding> finding = scope->order.check(lane, launch)) {
      listeners_.tell(*finding, lock);
      if (scope_of(lease) != scope) return;
    }
    scope->order.begin(&work, lane, std::move(launch));
  }

  void settle(const Lease& lease, const Work<B>& work, bool queued) noexcept override {
    const Lock lock{mutex_};
    if (work.signal == nullptr) {
      if (Scope<B>* const scope = scope_of(lease)) scope->order.end(&work, queued);
    } else if (work.signal->waits && queued) {
      live_.order.wait(lane_of(live_, lease), signal_of(work), {work.signal->until, work.signal->value});
    }
    for (const Operand<B>& operand : work.operands) {
      if (operand.view == nullptr || !Internals::of(*operand.view)->loan) continue;
      const Lane lane = lane_of(live_, lease);
      loans_[Internals::of(*operand.view).get()][lane] = live_.order.mark(lane);
    }
  }

  void capture_entered(const Lease& lease, std::uint64_t capture) noexcept override {
    const Lock lock{mutex_};
    const auto [at, fresh] = captures_.try_emplace({lease.device.get(), capture});
    if (fresh) at->second.origin = key_of(lease);
  }

  void capture_left(const Lease& lease, std::uint64_t capture) noexcept override {
    const Lock lock{mutex_};
    const auto at = captures_.find({lease.device.get(), capture});
    if (at != captures_.end() && at->second.origin == key_of(lease)) captures_.erase(at);
  }

  void stream_created(const Lease& lease, const CallSite& site) override {
    const Lock lock{mutex_};
    live_.order.actor(lane_of(live_, lease)).made_at = site.where;
  }

  void stream_destroyed(const Lease& lease) noexcept override {
    const Lock lock{mutex_};
    if (const auto known = live_.lanes.extract(key_of(lease))) live_.order.close_lane(known.mapped());
  }

  void event_recorded(const Lease& lease, const EventState<B>& event) override {
    const Lock lock{mutex_};
    Scope<B>* const scope = scope_of(lease);
    if (scope != nullptr) scope->events[&event] = scope->order.mark(lane_of(*scope, lease));
  }

  void event_awaited(const Lease& lease, const EventState<B>& event) override {
    const Lock lock{mutex_};
    Scope<B>* const scope = scope_of(lease);
    if (scope == nullptr) return;
    const auto known = scope->events.find(&event);
    if (known != scope->events.end()) scope->order.wait(lane_of(*scope, lease), known->second);
  }

  void event_destroyed(const EventState<B>& event) noexcept override {
    const Lock lock{mutex_};
    live_.events.erase(&event);
    for (auto& [id, capture] : captures_) capture.events.erase(&event);
  }

  Ended host_awaits(const Lease& lease) override {
    const Lock lock{mutex_};
    return passing({live_.order.mark(lane_of(live_, lease))});
  }

  Ended host_awaits(const EventState<B>& event) override {
    const Lock lock{mutex_};
    const auto known = live_.events.find(&event);
    return known != live_.events.end() ? passing({known->second}) : Ended{};
  }

  Ended host_awaits(const DeviceState<B>& device) override {
    const Lock lock{mutex_};
    std::vector<SignalPtr> marks;
    for (const auto& [key, lane] : live_.lanes) {
      if (key.first == device.id) marks.push_back(live_.order.mark(lane));
    }
    return passing(std::move(marks));
  }

  void allocated(const Allocation<B>& memory, std::size_t bytes) override {
    const Lock lock{mutex_};
    memory_.add_buffer(Range::of(memory.block->data(), bytes), origin_of(memory), memory.device->id);
  }

  void released(const Allocation<B>& memory) noexcept override {
    const Lock lock{mutex_};
    if (memory.block) memory_.remove(Range::of(memory.block->data(), memory.block->bytes()));
    for (const Piece& piece : memory.pieces) memory_.remove(Range::of(piece.data, piece.bytes));
  }

  void loan_ended(const Allocation<B>& memory) noexcept override {
    const Lock lock{mutex_};
    std::vector<SignalPtr> marks;
    if (const auto known = loans_.extract(&memory)) {
      for (const auto& [lane, mark] : known.mapped()) marks.push_back(mark);
    }
    live_.order.host_passes(marks);
  }

  void handed_out(const Allocation<B>& memory) noexcept override {
    if (!memory.block) return;
    const Lock lock{mutex_};
    memory_.count_buffer_as_written(origin_of(memory).base);
  }

  void host_touches(const std::shared_ptr<Allocation<B>>& memory, const HostAccess& access) override {
    if (inside_host_function) return;  // When that runs is a matter of timing.
    Lock lock{mutex_};
    Launch launch = launch_of(memory, access, memory_);
    if (launch.memories.empty()) return;
    if (listeners_.any_for(memory->device->id)) launch.checked_by = memory->device->id;
    if (const std::optional<Finding> finding = live_.order.check_host(launch))
      listeners_.tell(*finding, lock);
    const Use& use = launch.call->uses.front();
    if (!use.needs_contents) launch.memories.front()->unwritten.write(use.bytes);
  }

 private:
  /// Null in a capture that is older than the Checker.
  Scope<B>* scope_of(const Lease& lease) {
    const std::uint64_t capture = lease.stream.capture_id();
    if (capture == 0) return &live_;
    const auto at = captures_.find({lease.device.get(), capture});
    return at != captures_.end() ? &at->second : nullptr;
  }

  Lane lane_of(Scope<B>& scope, const Lease& lease) {
    if (const auto known = scope.lanes.find(key_of(lease)); known != scope.lanes.end()) return known->second;
    const Actor actor =
        &scope == &live_ ? Actor{++streams_, lease.device->id} : live_.order.actor(lane_of(live_, lease));
    return scope.lanes[key_of(lease)] = scope.order.open_lane(actor);
  }

  SignalPtr signal_of(const Work<B>& work) {
    if (!work.signal->notify) return live_.order.word(launch_of(work, memory_));
    SignalPtr& signal = notifies_[work.signal->notify];
    if (!signal) signal = std::make_shared<Signal>(Signal::Kind::notify);
    return signal;
  }

  std::optional<int> checked_by(const Lease& lease, const Work<B>& work) const {
    if (listeners_.any_for(lease.device->id)) return lease.device->id;
    for (const Operand<B>& operand : work.operands) {
      if (operand.view == nullptr) continue;
      if (const int peer = Internals::of(*operand.view)->device->id; listeners_.any_for(peer)) return peer;
    }
    return std::nullopt;
  }

  Ended passing(std::vector<SignalPtr> marks) {
    return [this, marks = std::move(marks)] {
      Lock lock{mutex_};
      live_.order.host_passes(marks);
      for (auto& late = live_.order.late_findings; !late.empty();) {
        const Finding finding = late.front();
        late.pop_front();
        listeners_.tell(finding, lock);
      }
    };
  }

  std::mutex mutex_;
  Listeners listeners_;
  MemoryMap memory_;
  Scope<B> live_;
  std::map<std::pair<const DeviceState<B>*, std::uint64_t>, Capture<B>> captures_;
  WeakMap<SignalPtr> notifies_;
  std::map<const Allocation<B>*, std::map<Lane, SignalPtr>> loans_;  // Each stream's last use of a PinScope.
  std::uint64_t calls_ = 0;
  int streams_ = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
