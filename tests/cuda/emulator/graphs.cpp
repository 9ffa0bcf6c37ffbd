// The emulated graphs and stream capture. A graph that is never destroyed is a leak for the sanitizer to
// find.

#include "machine.hpp"

#include <algorithm>
#include <utility>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

struct CUgraphNode_st {
  cudaGraphNodeType type;
  std::size_t index;
  std::set<std::size_t> after;
  std::function<void()> run{};
  std::vector<std::shared_ptr<CUgraph_st>> children{};
  std::array<cudaGraph_t, 2> bodies{};
  const unsigned* condition = nullptr;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
  std::vector<std::shared_ptr<unsigned>> conditions;
  bool being_captured = false;
};

struct CUgraphExec_st {
  cudaGraph_t original;
  CUgraph_st graph;
  std::size_t launches = 0;
};

// NOLINTEND(readability-identifier-naming)

namespace emulator {

struct Capture {
  cudaGraph_t graph;
  bool owns_graph;
  std::vector<CUstream_st*> streams;  // The first began it. Empty once it has ended.
  bool invalidated = false;
};

namespace {

cudaError_t invalidate(Capture& capture, cudaError_t status) {
  capture.invalidated = true;
  return status;
}

CUgraphNode_st& add_node(CUgraph_st& graph, cudaGraphNodeType type,
                         const std::vector<cudaGraphNode_t>& after) {
  CUgraphNode_st node{type, graph.nodes.size(), {}};
  for (const CUgraphNode_st* earlier : after) {
    require(earlier == &graph.nodes.at(earlier->index), "a node can depend only on nodes of its own graph");
    node.after.insert(earlier->index);
  }
  return graph.nodes.emplace_back(std::move(node));
}

/// Whether every node comes before the point where the capture's first stream stands.
bool is_joined(const Capture& capture) {
  std::vector<bool> reached(capture.graph->nodes.size());
  for (const CUgraphNode_st* node : capture.streams.front()->captured.nodes) reached[node->index] = true;
  for (std::size_t index = reached.size(); index-- > 0;) {
    if (!reached[index]) return false;
    for (const std::size_t earlier : capture.graph->nodes[index].after) reached[earlier] = true;
  }
  return true;
}

bool is_valid(const CUgraph_st& graph, bool in_body) {
  return !graph.being_captured && std::ranges::all_of(graph.nodes, [&](const CUgraphNode_st& node) {
    const bool body = in_body || node.type == cudaGraphNodeTypeConditional;
    return (!in_body || node.type != cudaGraphNodeTypeHost) &&
           std::ranges::all_of(node.children, [&](const auto& child) { return is_valid(*child, body); });
  });
}

/// Of the nodes that may run, it takes the newest or the oldest, which shows up a missing edge.
void run_graph(const CUgraph_st& graph, bool newest_first) {
  std::vector<bool> done(graph.nodes.size());
  for (std::size_t count = 0; count < done.size(); ++count) {
    const CUgraphNode_st* next = nullptr;
    for (const CUgraphNode_st& node : graph.nodes) {
      const bool ready =
          !done[node.index] && std::ranges::all_of(node.after, [&](auto at) { return done[at]; });
      if (ready && (next == nullptr || newest_first)) next = &node;
    }
    done[next->index] = true;
    if (next->run) {
      next->run();
    } else if (const std::size_t side = next->condition != nullptr && *next->condition == 0 ? 1 : 0;
               side < next->children.size()) {
      run_graph(*next->children[side], newest_first);
    }
  }
}

cudaError_t begin_capture(cudaStream_t stream, cudaGraph_t graph) {
  return on_stream(stream, [&](CUstream_st& queue, Lock&) {
    if (&queue == queue.context->default_stream) return cudaErrorStreamCaptureUnsupported;
    if (queue.captured.capture) return cudaErrorIllegalState;
    const Capture capture{graph != nullptr ? graph : new CUgraph_st, graph == nullptr, {&queue}};
    capture.graph->being_captured = true;
    queue.captured = {std::make_shared<Capture>(capture), {}};
    return cudaSuccess;
  });
}

/// Frees the object also on a device that has a fault.
cudaError_t destroy(const auto* object) {
  const cudaError_t status = in_context([](CUctx_st&, Lock&) { return cudaSuccess; });
  delete object;
  return status;
}

cudaStreamCaptureStatus capture_status(const CUstream_st& queue) {
  const auto& capture = queue.captured.capture;
  if (!capture) return cudaStreamCaptureStatusNone;
  return capture->invalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
}

}  // namespace

cudaError_t capture_work(CUstream_st& stream, CUstream_st::Work work) {
  if (stream.captured.capture->invalidated) return cudaErrorStreamCaptureInvalidated;
  CUgraphNode_st& node = add_node(*stream.captured.capture->graph, work.type, stream.captured.nodes);
  node.run = std::move(work.run);
  stream.captured.nodes = {&node};
  return cudaSuccess;
}

cudaError_t capture_wait(CUstream_st& stream, const CapturePoint& event) {
  auto& [capture, nodes] = stream.captured;
  if (!event.capture) return invalidate(*capture, cudaErrorStreamCaptureIsolation);
  if (event.capture->streams.empty()) return cudaErrorInvalidValue;
  if (capture && capture != event.capture) return invalidate(*capture, cudaErrorStreamCaptureMerge);
  if (&stream == stream.context->default_stream)
    return invalidate(*event.capture, cudaErrorStreamCaptureUnsupported);
  if (!capture) event.capture->streams.push_back(&stream);
  capture = event.capture;
  nodes.insert(nodes.end(), event.nodes.begin(), event.nodes.end());
  return cudaSuccess;
}

cudaError_t spoil(const CapturePoint& point, cudaError_t status) {
  return invalidate(*point.capture, status);
}

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return begin_capture(stream, nullptr);
}

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph,
                                          const cudaGraphNode_t* /*nodes*/,
                                          const cudaGraphEdgeData* /*edges*/, std::size_t count,
                                          cudaStreamCaptureMode /*mode*/) {
  require(graph != nullptr && count == 0, "the emulator captures into the start of an existing graph only");
  return begin_capture(stream, graph);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  return on_stream(stream, [&](CUstream_st& queue, Lock&) {
    const auto capture = queue.captured.capture;
    if (!capture) return cudaErrorIllegalState;
    if (capture->streams.front() != &queue) return invalidate(*capture, cudaErrorStreamCaptureUnmatched);
    const cudaError_t status = capture->invalidated  ? cudaErrorStreamCaptureInvalidated
                               : is_joined(*capture) ? cudaSuccess
                                                     : cudaErrorStreamCaptureUnjoined;
    for (CUstream_st* member : std::exchange(capture->streams, {})) member->captured = {};
    capture->graph->being_captured = false;
    if (status == cudaSuccess) *graph = capture->graph;
    if (status != cudaSuccess && capture->owns_graph) delete capture->graph;
    return status;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return on_stream(stream, [&](CUstream_st& queue, Lock&) {
    *status = capture_status(queue);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* /*id*/, cudaGraph_t* graph,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges,
                                     std::size_t* count) {
  return on_stream(stream, [&](CUstream_st& queue, Lock&) {
    *status = capture_status(queue);
    if (*status != cudaStreamCaptureStatusActive) return cudaSuccess;
    *graph = queue.captured.capture->graph;
    *nodes = queue.captured.nodes.data();
    *edges = nullptr;
    *count = queue.captured.nodes.size();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                const cudaGraphEdgeData* /*edges*/, std::size_t count,
                                                unsigned flags) {
  return on_stream(stream, [&](CUstream_st& queue, Lock&) {
    if (!queue.captured.capture) return cudaErrorIllegalState;
    if (flags == cudaStreamSetCaptureDependencies) queue.captured.nodes.clear();
    queue.captured.nodes.insert(queue.captured.nodes.end(), nodes, nodes + count);
    return cudaSuccess;
  });
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* nodes,
                             const cudaGraphEdgeData* /*edges*/, std::size_t count,
                             cudaGraphNodeParams* parameters) {
  return in_context([&](CUctx_st&, Lock&) {
    auto& conditional = parameters->conditional;
    const bool is_child = parameters->type == cudaGraphNodeTypeGraph;
    if (!is_child && (conditional.handle == nullptr || conditional.size < 1 || conditional.size > 2))
      return cudaErrorInvalidValue;
    CUgraphNode_st& added = *(*node = &add_node(*graph, parameters->type, {nodes, nodes + count}));
    if (is_child) {
      added.children.push_back(std::make_shared<CUgraph_st>(*parameters->graph.graph));
      return cudaSuccess;
    }
    added.condition = conditional.handle;
    for (unsigned side = 0; side < conditional.size; ++side)
      added.bodies.at(side) = added.children.emplace_back(std::make_shared<CUgraph_st>()).get();
    conditional.phGraph_out = added.bodies.data();
    return cudaSuccess;
  });
}

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph,
                                             unsigned initial, unsigned /*flags*/) {
  return in_context([&](CUctx_st&, Lock&) {
    *handle = graph->conditions.emplace_back(std::make_shared<unsigned>(initial)).get();
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return in_context([&](CUctx_st&, Lock&) {
    if (!is_valid(*graph, false)) return cudaErrorInvalidValue;
    *executable = new CUgraphExec_st{graph, *graph};
    return cudaSuccess;
  });
}

cudaError_t cudaGraphExecChildGraphNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                                 cudaGraph_t child) {
  return in_context([&](CUctx_st&, Lock&) {
    if (node != &executable->original->nodes.at(node->index) || node->type != cudaGraphNodeTypeGraph)
      return cudaErrorInvalidValue;
    auto& current = executable->graph.nodes[node->index].children.front();
    const auto alike = [](const auto& a, const auto& b) { return a.type == b.type && a.after == b.after; };
    if (!std::ranges::equal(current->nodes, child->nodes, alike)) return cudaErrorInvalidValue;
    current = std::make_shared<CUgraph_st>(*child);
    return cudaSuccess;
  });
}

// It runs a copy, since neither an update nor destruction touches earlier launches.
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return on_stream(stream, [&](CUstream_st& queue, Lock&) {
    if (queue.captured.capture) return spoil(queue.captured, cudaErrorStreamCaptureUnsupported);
    return enqueue(queue, {[graph = executable->graph, newest_first = executable->launches++ % 2 == 1] {
                     run_graph(graph, newest_first);
                   }});
  });
}

// NOLINTEND(readability-identifier-naming)
