#pragma once

#include <cannpp/core/backend.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace cannpp::inline CANNPP_ABI {

/// Each is the set of the orderings that meet it: bit 0 for less, bit 1 for equal, bit 2 for greater.
enum class Comparison : unsigned { less = 1, equal, less_equal, greater, not_equal, greater_equal };

/// What decides a branch: `*value comparison constant`, at the moment when the replay gets there.
struct BranchCondition {
  const void* value;  ///< In device memory.
  bool wide;          ///< Whether it is an int64_t; otherwise it is an int32_t, and the constant fits one.
  Comparison comparison;
  std::int64_t constant;
};

/// A stretch of the user's work. It goes to the native stream that the backend names, and returns the one on
/// which it ended. If it throws, the backend closes what it has opened for it and lets the exception pass.
template <Backend B>
using Section = std::function<typename B::NativeStream(typename B::NativeStream)>;

/// A backend's graph, from the start of its recording to its end. Each backend specialises this.
template <class B>
class NativeGraph;

/// The contract for graphs. The front end binds the device, makes one call on a graph at a time, checks which
/// work may go where, and keeps all memory alive. It runs replays and updates one after another, and destroys
/// the graph only after the last.
///
/// Work reaches a recording through the backend's ordinary `copy`, `fill` and kernels, from any thread.
template <class B>
concept HasGraphs =
    Backend<B> && std::constructible_from<NativeGraph<B>, B&> &&
    requires(NativeGraph<B>& graph, typename B::NativeStream stream, typename B::NativeEvent event,
             HostCall& call, const Section<B>& section, const BranchCondition& condition, std::size_t task) {
      // A capture. A stream joins it by waiting for one of its events. Tasks count from 0.
      graph.begin_capture(stream);
      graph.record(stream, event);
      graph.wait(stream, event);
      graph.launch_host(stream, call);
      graph.task(stream, section);

      // Explicit building. Each returns the native stream to which later work goes.
      { graph.begin_build(stream) } -> std::same_as<typename B::NativeStream>;
      { graph.branch(stream, condition, section, section) } -> std::same_as<typename B::NativeStream>;
      { graph.parallel(stream, section, section) } -> std::same_as<typename B::NativeStream>;

      // `end` gets the stream on which the work ended. After a recording that has not begun, or whose `end`
      // has thrown, `discard` does nothing. After either, no stream is being captured.
      graph.end(stream);
      { graph.discard() } noexcept;

      // Asynchronous, in stream order. If the replay runs any of the user's code on the host, `call` must
      // run before; it is null if there can be none. An update returns what earlier replays may still need.
      graph.launch(stream, &call);
      { graph.update(stream, task, section) } -> std::same_as<std::shared_ptr<const void>>;
      graph.native();
    };

}  // namespace cannpp::inline CANNPP_ABI
