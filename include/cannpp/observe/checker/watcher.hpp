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
    memory_.count_as_written([&](int device) { return !listeners_.any_for(device); });
    listeners_.add(listener);
  }

  /// First tells it what was found late. What it throws then goes to the error handler.
  void remove_listener(const Listener& listener) noexcept {
    for (bool more = true; std::exchange(more, false);) {
      reporting("~Checker", [&] {
        Lock lock{mutex_};
        auto& late = live_.order.late_findings;
        const auto found =
            std::ranges::find_if(late, [&](const Finding& one) { return listener.hears(one.device); });
        if (found == late.end()) return listeners_.remove(listener);
        more = true;
        const Finding finding = std::move(*found);
        late.erase(found);
        listeners_.tell(finding, lock);
      });
    }
  }

  void vet(const Lease& lease, const Work<B>& work) override {
    Lock lock{mutex_};
    if (work.kind == WorkKind::host_function) memory_.note_host_function();
    const Track track = track_of(lease);
    if (track.scope == nullptr) return;

    Launch launch = launch_of(work, memory_);
    launch.call->serial = ++calls_;
    launch.checked_by = checked_by(lease, work);
    if (track.capture) track.capture->isolate(launch);
    Order& order = track.scope->order;
    if (const std::optional<Finding> finding = order.check(track.lane, launch))
      listeners_.tell(*finding, lock);
    if (work.signal == nullptr) return order.begin(&work, track.lane, std::move(launch));
    if (work.signal->waits) return;
    // A raise counts already now, since another thread may see the waiter go on before this call returns.
    SignalPtr signal = signal_of(work);
    order.run(track.lane, std::move(launch));
    order.raise(track.lane, std::move(signal), work.signal->value);
  }

  void settle(const Lease& lease, const Work<B>& work, bool queued) noexcept override {
    const Lock lock{mutex_};
    const Track track = track_of(lease);
    if (track.scope == nullptr) return;
    Order& order = track.scope->order;
    order.end(&work, queued);
    if (work.signal != nullptr && work.signal->waits && queued) {
      order.wait(track.lane, signal_of(work), Condition{work.signal->until, work.signal->value});
    }
    for (const Operand<B>& operand : work.operands) {
      if (operand.view == nullptr || !Internals::of(*operand.view)->loan || track.capture) continue;
      loans_[Internals::of(*operand.view).get()][track.lane] = order.mark(track.lane);
    }
  }

  void capture_entered(const Lease& lease, std::uint64_t id) noexcept override {
    const Lock lock{mutex_};
    const auto fellow = std::ranges::find_if(captured_, [&](const auto& stream) {
      return stream.second.device == lease.device.get() && stream.second.id == id;
    });
    const auto capture = fellow != captured_.end() ? fellow->second.scope : std::make_shared<CaptureScope>();
    const Lane lane = capture->order.open_lane(live_.order.actor(lane_of(lease)));
    captured_[&lease.stream] = {lease.device.get(), id, capture, lane};
  }

  void capture_left(const Lease& lease, std::uint64_t /*id*/) noexcept override {
    const Lock lock{mutex_};
    captured_.erase(&lease.stream);
  }

  void parallel_step(const Lease& lease, ParallelStep step) override {
    const Lock lock{mutex_};
    const auto known = captured_.find(&lease.stream);
    if (known == captured_.end()) return;
    auto& [device, id, capture, lane] = known->second;
    lane = step == ParallelStep::first    ? capture->fork(lane)
           : step == ParallelStep::second ? capture->switch_part(lane)
                                          : capture->join(lane);
  }

  void stream_created(const Lease& lease, const CallSite& site) override {
    const Lock lock{mutex_};
    live_.order.actor(lane_of(lease)).made_at = site.where;
  }

  void stream_destroyed(const Lease& lease) noexcept override {
    const Lock lock{mutex_};
    if (const auto known = lanes_.extract(key_of(lease))) live_.order.close_lane(known.mapped());
  }

  void event_recorded(const Lease& lease, const EventState<B>& event) override {
    const Lock lock{mutex_};
    if (const Track track = track_of(lease); track.scope != nullptr) track.scope->record(track.lane, &event);
  }

  void event_awaited(const Lease& lease, const EventState<B>& event) override {
    const Lock lock{mutex_};
    const Track track = track_of(lease);
    if (track.scope == nullptr) return;
    if (SignalPtr record = track.scope->record_of(&event))
      track.scope->order.wait(track.lane, std::move(record));
  }

  void event_destroyed(const EventState<B>& event) noexcept override {
    const Lock lock{mutex_};
    live_.forget(&event);
    for (const auto& [stream, captured] : captured_) captured.scope->forget(&event);
  }

  Ended host_awaits(const Lease& lease) override {
    const Lock lock{mutex_};
    return passing({live_.order.mark(lane_of(lease))});
  }

  Ended host_awaits(const EventState<B>& event) override {
    const Lock lock{mutex_};
    const SignalPtr record = live_.record_of(&event);
    return record ? passing({record}) : Ended{};
  }

  Ended host_awaits(const DeviceState<B>& device) override {
    const Lock lock{mutex_};
    std::vector<SignalPtr> marks;
    for (const auto& [key, lane] : lanes_) {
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
    const Use& use = launch.call->uses.front();
    const bool passes_it_on = access.extent == HostAccess::Extent::range && declared_by_caller(use.bytes);
    if (!passes_it_on && listeners_.any_for(memory->device->id)) launch.checked_by = memory->device->id;
    if (const std::optional<Finding> finding = live_.order.check_host(launch))
      listeners_.tell(*finding, lock);
    if (!use.needs_contents) launch.memories.front()->unwritten.write(use.bytes);
  }

 private:
  /// The library drops its own state of a borrowed stream whenever its polling allows, so that is no key.
  using StreamKey = std::pair<int, typename B::NativeStream>;

  struct Captured {
    const DeviceState<B>* device;
    std::uint64_t id;
    std::shared_ptr<CaptureScope> scope;
    Lane lane;
  };

  /// Where a stream's work goes at present.
  struct Track {
    Scope* scope = nullptr;  // Null in a capture that is older than the Checker.
    Lane lane = 0;
    std::shared_ptr<CaptureScope> capture{};
  };

  static StreamKey key_of(const Lease& lease) noexcept {
    return {lease.device->id, lease.stream.own_native()};
  }

  Lane lane_of(const Lease& lease) {
    const auto [known, fresh] = lanes_.try_emplace(key_of(lease));
    if (fresh) known->second = live_.order.open_lane({++streams_, lease.device->id});
    return known->second;
  }

  Track track_of(const Lease& lease) {
    if (!lease.stream.capturing()) return {&live_, lane_of(lease)};
    const auto known = captured_.find(&lease.stream);
    if (known == captured_.end()) return {};
    return {known->second.scope.get(), known->second.lane, known->second.scope};
  }

  bool declared_by_caller(const ByteSet& bytes) const {
    return live_.order.open_calls().declared_by_caller(bytes) ||
           std::ranges::any_of(captured_, [&](const auto& stream) {
             return stream.second.scope->order.open_calls().declared_by_caller(bytes);
           });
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
        const Finding finding = std::move(late.front());
        late.pop_front();
        listeners_.tell(finding, lock);
      }
    };
  }

  std::mutex mutex_;
  Listeners listeners_;
  MemoryMap memory_;
  Scope live_;
  std::map<StreamKey, Lane> lanes_;
  std::map<const StreamState<B>*, Captured> captured_;
  WeakMap<SignalPtr> notifies_;
  std::map<const Allocation<B>*, std::map<Lane, SignalPtr>> loans_;  // Each stream's last use of a PinScope.
  std::uint64_t calls_ = 0;
  int streams_ = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
