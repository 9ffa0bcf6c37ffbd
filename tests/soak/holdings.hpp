#pragma once

// One thread's handles, each with its model, and the ordering that keeps its program free of races.

#include "commons.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <utility>

namespace cannpp::soak {

/// The lengths of buffers and of their parts. They are few, so that CANN's cache of plans soon stops growing.
inline constexpr std::array<std::size_t, 6> sizes{1, 3, 8, 33, 96, 9000};

/// The model of one buffer. A plan keeps it after the buffer's handle is gone.
template <Backend B>
struct Contents {
  Values values;
  LanePtr<B> last_user;  // Null if no work on it can be in flight.
};

/// The model of a run of elements.
template <Backend B>
struct Part {
  [[nodiscard]] std::span<Value> values() const { return std::span{contents->values}.subspan(offset, count); }

  std::shared_ptr<Contents<B>> contents;
  std::size_t offset, count;
};

template <Backend B>
struct Buffer {
  [[nodiscard]] std::size_t size() const { return memory->size(); }

  /// Equal arguments give equal parts, so two parts of one buffer never overlap by half.
  [[nodiscard]] Part<B> part(std::size_t count, std::size_t shift) const {
    return {contents, shift % (size() - count + 1), count};
  }

  /// Some buffers pose as the application's memory, which the library holds through an owner.
  [[nodiscard]] TensorView<Value, B> view(const Part<B>& part) const {
    const auto own = memory->view({part.count}, part.offset);
    return lent ? TensorView<Value, B>::borrow(own.device(), own.data(), own.shape(), {1}, memory) : own;
  }

  std::shared_ptr<DeviceBuffer<Value, B>> memory;
  std::shared_ptr<Contents<B>> contents;
  bool lent = false;
};

/// Makes each handle when it is first asked for. Every function may throw, and leaves the model true if so.
template <Backend B>
class Holdings {
 public:
  Holdings(Commons<B>& commons, Random& random) : commons_{commons}, random_{random} {}

  const Device<B>& device(std::size_t id) {
    if (!on_[id].device) on_[id].device.emplace(static_cast<int>(id));
    return *on_[id].device;
  }

  /// One of the thread's own streams.
  LanePtr<B> own_lane(std::size_t id) {
    LanePtr<B>& lane = random_.among(on_[id].lanes);
    if (lane) return lane;
    Lane<B> made{.device = id};
    if (random_.one_in(3)) {
      made.foreign = std::make_shared<typename Lane<B>::Foreign>(device(id));
    } else {
      const FailureMode mode = random_.one_in(2) ? FailureMode::stop : FailureMode::proceed;
      made.own = std::make_shared<Stream<B>>(device(id), mode);
    }
    return lane = std::make_shared<Lane<B>>(std::move(made));
  }

  LanePtr<B> any_lane(std::size_t id) {
    return !commons_.devices.empty() && random_.one_in(4) ? commons_.devices[id].lane : own_lane(id);
  }

  /// A few are large, and together those exceed the memory limit.
  const Buffer<B>& buffer(std::size_t id) {
    Buffer<B>& buffer = random_.among(on_[id].buffers);
    if (buffer.memory) return buffer;
    const std::size_t size = random_.one_in(20) ? sizes.back() : sizes[2 + random_.below(3)];
    return buffer = {std::make_shared<DeviceBuffer<Value, B>>(device(id), size),
                     std::make_shared<Contents<B>>(Values(size, unknown), nullptr), random_.one_in(6)};
  }

  /// Mostly none, and otherwise so short that it often runs out.
  Timeout any_timeout() {
    return random_.one_in(4) ? Timeout{std::chrono::microseconds{random_.below(100)}} : Timeout{};
  }

  /// Destroys a handle, here and now or on another thread.
  void discard(std::shared_ptr<const void> handle) {
    if (random_.one_in(2)) commons_.bin.exchange(random_, std::move(handle));
  }

  void drop_buffer(std::size_t id) { discard(std::exchange(random_.among(on_[id].buffers), {}).memory); }

  void drop_lane(std::size_t id) {
    LanePtr<B>& lane = random_.among(on_[id].lanes);
    if (!lane) return;
    heal_if_foreign(*lane);
    Event<B> end{device(id)};
    lane->stream()->record(end);
    lane->end = std::move(end);
    discard(std::move(lane->own));
    discard(std::move(lane->foreign));
    lane = nullptr;
  }

  /// Leaves no failure behind on a native stream, whose address the next one may take.
  void prepare_to_end() {
    for (OnDevice& held : on_) {
      for (const LanePtr<B>& lane : held.lanes) {
        if (lane) heal_if_foreign(*lane);
      }
    }
  }

  /// Often all of a buffer. All of a large one is slow, and matters only where small work is run inline.
  std::size_t count_within(std::size_t size) {
    const std::size_t count = random_.one_in(2) ? size : std::min(size, random_.among(sizes));
    return FinishesInline<B> && random_.one_in(4) ? count : std::min(count, sizes[sizes.size() - 2]);
  }

  /// One element in is misaligned for CANN's copies, and eight is aligned again.
  std::size_t any_shift() {
    static constexpr std::array<std::size_t, 4> shifts{0, 0, 1, 8};
    return random_.among(shifts);
  }

  Part<B> part_of(const Buffer<B>& buffer) {
    const std::size_t count = count_within(buffer.size());
    return buffer.part(count, any_shift());
  }

  /// A lane whose next work follows all earlier work on `parts`.
  LanePtr<B> lane_for(std::size_t id, std::initializer_list<Part<B>> parts) {
    LanePtr<B> lane = any_lane(id);
    for (const Part<B>& part : parts) order(lane, part);
    return lane;
  }

  /// Has `queue` put `result` into `output`. A call that throws may do part of it.
  static void write(const LanePtr<B>& lane, const Part<B>& output, const Values& result,
                    const std::invocable<const Stream<B>&> auto& queue) {
    std::ranges::fill(output.values(), unknown);
    queue(*lane->stream());
    if (lane->failure == FailureLedger::none) std::ranges::copy(result, output.values().begin());
  }

  /// Runs a call that synchronises a lane, which must take new work afterwards.
  void healing(Lane<B>& lane, const std::invocable<const Stream<B>&> auto& call) {
    synchronising(lane.failure, [&] { call(*lane.stream()); });
    if (!lane.shared) lane.failure = FailureLedger::none;
  }

  /// It may report any thread's failure.
  void synchronize_device(std::size_t id) {
    if (!synchronising(FailureLedger::any, [&] { device(id).synchronize(any_timeout()); })) return;
    for (const Buffer<B>& buffer : on_[id].buffers) {
      if (!buffer.memory) continue;
      LanePtr<B>& last = buffer.contents->last_user;
      if (last && last->device == id) last = nullptr;
    }
  }

 private:
  struct OnDevice {
    std::optional<Device<B>> device;
    std::array<LanePtr<B>, 3> lanes;
    std::array<Buffer<B>, 4> buffers;
    std::shared_ptr<Event<B>> event;
  };

  /// Makes the next work on `lane` follow all earlier work on `part`, in one of the ways that a user has.
  void order(const LanePtr<B>& lane, const Part<B>& part) {
    LanePtr<B>& last = part.contents->last_user;
    if (last && last != lane) {
      const Event<B>& event = last->end ? *last->end : record(*last);
      const bool would_mix_failures =
          last->failure != FailureLedger::none && (lane->shared || lane->failure != FailureLedger::none);
      if (last->device != lane->device || would_mix_failures || random_.one_in(16)) {
        synchronising(last->failure, [&] { event.synchronize(any_timeout()); });
      } else if (!random_.one_in(8) || !event.ready()) {
        if (last->failure != FailureLedger::none) ledger.spread(lane->failure = last->failure);
        lane->stream()->wait(event);
      }
    }
    last = lane;
  }

  /// False if it reported a planted failure. A native call's failure shows nothing, and ends the step.
  static bool synchronising(FailureLedger::Id due, const std::invocable auto& call) {
    try {
      call();
      return true;
    } catch (const AsyncError& error) {
      if (!ledger.report(error, due)) throw;
      tally.failures_reported.add();
      return false;
    }
  }

  /// The event is recorded again, or destroyed, while streams still wait for it.
  const Event<B>& record(const Lane<B>& lane) {
    std::shared_ptr<Event<B>>& event = on_[lane.device].event;
    if (random_.one_in(4)) discard(std::exchange(event, nullptr));
    if (!event) event = std::make_shared<Event<B>>(device(lane.device));
    lane.stream()->record(*event);
    return *event;
  }

  void heal_if_foreign(Lane<B>& lane) {
    if (!lane.foreign || lane.failure == FailureLedger::none) return;
    healing(lane, [](const Stream<B>& stream) { stream.synchronize(); });
  }

  Commons<B>& commons_;
  Random& random_;
  std::array<OnDevice, device_count> on_;
};

}  // namespace cannpp::soak
