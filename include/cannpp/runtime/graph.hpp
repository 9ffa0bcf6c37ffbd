#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/graph_state.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/recording.hpp>
#include <cannpp/runtime/graph_backend.hpp>
#include <cannpp/runtime/memory_concepts.hpp>
#include <cannpp/runtime/operand.hpp>
#include <cannpp/runtime/stream.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// Names the part of a graph that `Capture::task` has marked, for `Graph::update`. It owns nothing.
class GraphTask {
 public:
  GraphTask() = default;

 private:
  friend detail::Internals;
  using State = std::pair<std::size_t, std::weak_ptr<const void>>;  // Its index, and its graph.

  explicit GraphTask(State state) noexcept : state_{std::move(state)} {}

  State state_;
};

/// Recorded work that can run any number of times. It keeps alive all that this work uses. Threads may share
/// it, and destroying it never waits, also with replays in flight.
template <HasGraphs B>
class Graph {
 public:
  /// Asynchronous, on any stream of the graph's device. It also waits for the replay before it.
  void replay(const Stream<B>& stream, Where where = Where::current()) const {
    const CallSite site{"Graph::replay", where};
    const auto& lease = *detail::Internals::of(stream, "stream", site);
    auto& graph = state(site);
    lease.device->call(site, [&] { graph.replay(lease, site); });
  }

  /// Replaces a task by the operators and kernels that `work` launches on `stream`, as many as before. They
  /// do not run now. Asynchronous: replays that are already queued keep the old task, and later ones wait.
  /// No other thread may queue work on `stream` during the call.
  void update(const Stream<B>& stream, const GraphTask& task, const std::function<void()>& work,
              Where where = Where::current()) const {
    const CallSite site{"Graph::update", where};
    const auto& lease = *detail::Internals::of(stream, "stream", site);
    auto& graph = state(site);
    lease.device->call(site, [&] {
      if (!graph.is(detail::Internals::of(task).second)) refuse("the task is not one of this graph");
      graph.update(lease, detail::Internals::of(task).first, work);
    });
  }

  [[nodiscard]] auto native(Where where = Where::current()) const {
    return state({"Graph::native", where}).native();
  }

 private:
  friend detail::Internals;

  explicit Graph(std::unique_ptr<detail::GraphState<B>> state) noexcept : state_{std::move(state)} {}

  detail::GraphState<B>& state(const CallSite& site) const {
    return *detail::Internals::of(*this, "graph", site);
  }

  std::unique_ptr<detail::GraphState<B>> state_;
};

namespace detail {

/// What Capture and GraphBuilder share. A recording that has not ended when this dies is thrown away.
template <HasGraphs B>
class RecordingScope {
 public:
  RecordingScope(const RecordingScope&) = delete;
  RecordingScope& operator=(const RecordingScope&) = delete;

  /// The streams run their work again from now on, even if this throws.
  [[nodiscard]] Graph<B> end(Where where = Where::current()) {
    return device_->call({name_, where}, [&] {
      return Internals::make<Graph<B>>(std::make_unique<GraphState<B>>(device_, recording_->end()));
    });
  }

 protected:
  RecordingScope(const Stream<B>& stream, RecordingKind kind, const CallSite& site)
      : RecordingScope{Internals::of(stream, "stream", site)->device, site.name} {
    device_->call(site, [&] {
      const StreamLease<B>& lease = *Internals::of(stream);
      recording_ = std::make_shared<Recording<B>>(kind, std::make_shared<GraphCore<B>>(lease));
      recording_->begin(lease);
    });
  }

  ~RecordingScope() {
    if (recording_) device_->clean_up(name_, [&] { recording_->discard(); });
  }

  decltype(auto) call(const CallSite& site, const std::invocable<Recording<B>&> auto& body) {
    return device_->call(site, [&] { return body(*recording_); });
  }

 private:
  /// Delegating to it makes the destructor run if `begin` throws.
  RecordingScope(DevicePtr<B> device, std::string_view name) noexcept
      : device_{std::move(device)}, name_{name} {}

  DevicePtr<B> device_;
  std::string_view name_;
  std::shared_ptr<Recording<B>> recording_;
};

}  // namespace detail

/// From here to `end()`, work on the stream does not run but goes into a graph. So does work on any stream
/// that waits for an event recorded meanwhile.
///
/// Any thread may queue that work, but none may be doing so at the moment when its stream enters or leaves.
template <HasGraphs B>
class Capture : public detail::RecordingScope<B> {
 public:
  explicit Capture(const Stream<B>& stream, Where where = Where::current())
      : detail::RecordingScope<B>{stream, detail::RecordingKind::capture, {"Capture", where}} {}

  /// Calls `work` now, and marks the operators and kernels that it launches on `stream` as replaceable.
  [[nodiscard]] GraphTask task(const Stream<B>& stream, const std::function<void()>& work,
                               Where where = Where::current()) {
    const CallSite site{"Capture::task", where};
    const auto& lease = *detail::Internals::of(stream, "stream", site);
    return this->call(site, [&](detail::Recording<B>& recording) {
      return detail::Internals::make<GraphTask>(recording.task(lease, work));
    });
  }
};

/// From here to `end()`, work on the stream goes into a graph whose branches and parallel parts are stated
/// explicitly. The functions that state them are called at once, and may nest. One thread at a time.
template <HasGraphs B>
class GraphBuilder : public detail::RecordingScope<B> {
 public:
  explicit GraphBuilder(const Stream<B>& stream, Where where = Where::current())
      : detail::RecordingScope<B>{stream, detail::RecordingKind::build, {"GraphBuilder", where}} {}

  /// Each replay does the work of `then` if `value comparison constant` holds at this point, and otherwise
  /// that of `otherwise`. `value` is one integer in device memory; the host never reads it.
  template <TrackedMemory<B> Memory, class Integer = std::remove_const_t<detail::ElementOf<Memory>>>
    requires std::same_as<Integer, std::int32_t> || std::same_as<Integer, std::int64_t>
  void branch(const Memory& value, Comparison comparison, std::type_identity_t<Integer> constant,
              const std::function<void()>& then, const std::function<void()>& otherwise = {},
              Where where = Where::current()) {
    const CallSite site{"GraphBuilder::branch", where};
    this->call(site, [&](detail::Recording<B>& recording) {
      recording.branch(site, reads("value", detail::view_of<B>(value)), comparison, constant, then,
                       otherwise);
    });
  }

  /// The work of the two functions may run at the same time, on two streams. Later work waits for both.
  void parallel(const std::function<void()>& first, const std::function<void()>& second,
                Where where = Where::current()) {
    this->call({"GraphBuilder::parallel", where},
               [&](detail::Recording<B>& recording) { recording.parallel(first, second); });
  }
};

}  // namespace cannpp::inline CANNPP_ABI
