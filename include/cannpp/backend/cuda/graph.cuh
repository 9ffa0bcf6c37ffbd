#pragma once

#include <cannpp/backend/cuda/backend.cuh>
#include <cannpp/backend/cuda/host_calls.cuh>
#include <cannpp/backend/cuda/kernels/decide.cuh>
#include <cannpp/backend/cuda/preload.cuh>
#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/backend/cuda/stream_capture.cuh>
#include <cannpp/runtime/graph_backend.hpp>

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace cannpp::inline CANNPP_ABI {

/// A CUDA graph and its executable form. A task is a child graph, and a branch a conditional node.
template <>
class NativeGraph<Cuda> {
  template <class Handle>
  using Owned = gpu::detail::Owned<Handle>;

 public:
  explicit NativeGraph(Cuda& backend) noexcept : backend_{backend} {}

  [[nodiscard]] cudaGraphExec_t native() const noexcept { return executable_.get(); }

  void begin_capture(cudaStream_t stream) { capture_.emplace(stream); }

  static void record(cudaStream_t stream, cudaEvent_t event) { Cuda::record_event(stream, event); }
  static void wait(cudaStream_t stream, cudaEvent_t event) { Cuda::wait_event(stream, event); }

  void launch_host(cudaStream_t stream, HostCall& call) {
    host_calls_.capture(stream, call);
    ++host_nodes_;
  }

  void task(cudaStream_t stream, const Section<Cuda>& work) {
    const Owned<cudaGraph_t> child = capture_apart(work);
    cudaGraphNodeParams node{};
    node.type = cudaGraphNodeTypeGraph;
    node.graph.graph = child.get();  // The node gets a copy.
    tasks_.push_back(gpu::detail::CaptureTip{stream}.append(node));
  }

  cudaStream_t begin_build(cudaStream_t stream) {
    begin_capture(stream);
    return stream;
  }

  static cudaStream_t branch(cudaStream_t stream, const BranchCondition& condition, const Section<Cuda>& then,
                             const Section<Cuda>& otherwise) {
    using namespace gpu::detail;
    cudaGraphNodeParams node{};
    node.type = cudaGraphNodeTypeConditional;
    node.conditional.type = cudaGraphCondTypeIf;
    node.conditional.size = 2;
    check(cudaGraphConditionalHandleCreate(&node.conditional.handle, CaptureTip{stream}.graph(), 0, 0),
          "cudaGraphConditionalHandleCreate");
    const Launcher<Decision> decide =
        condition.wide ? preloaded<decide_kernel<std::int64_t>>() : preloaded<decide_kernel<std::int32_t>>();
    decide(stream, Grid{1, warp_lanes}, {condition, node.conditional.handle});
    CaptureTip{stream}.append(node);
    capture_apart(then, node.conditional.phGraph_out[0]);
    capture_apart(otherwise, node.conditional.phGraph_out[1]);
    return stream;
  }

  cudaStream_t parallel(cudaStream_t stream, const Section<Cuda>& first, const Section<Cuda>& second) {
    cudaStream_t side = side_streams_.emplace_back(Owned<cudaStream_t>{Cuda::create_stream()}).get();
    const Owned<cudaEvent_t> event{Cuda::create_event()};
    record(stream, event.get());
    wait(side, event.get());
    first(stream);
    second(side);
    record(side, event.get());
    wait(stream, event.get());
    return stream;
  }

  void end(cudaStream_t /*stream*/) {
    graph_ = capture_->end();
    cudaGraphExec_t executable = nullptr;
    gpu::detail::check(cudaGraphInstantiate(&executable, graph_.get(), 0), "cudaGraphInstantiate");
    executable_.reset(executable);
  }

  void discard() noexcept {
    capture_.reset();
    side_streams_.clear();
  }

  void launch(cudaStream_t stream, HostCall* herald) const {
    if (host_nodes_ > 0) backend_.launch_host(stream, *herald);
    host_calls_.expect(host_nodes_);
    const cudaError_t status = cudaGraphLaunch(executable_.get(), stream);
    if (status != cudaSuccess) host_calls_.cancel(host_nodes_);
    gpu::detail::check(status, "cudaGraphLaunch");
  }

  /// CUDA applies the change to later launches only.
  std::shared_ptr<const void> update(cudaStream_t /*stream*/, std::size_t task, const Section<Cuda>& work) {
    const Owned<cudaGraph_t> child = capture_apart(work);
    gpu::detail::check(cudaGraphExecChildGraphNodeSetParams(executable_.get(), tasks_[task], child.get()),
                       "cudaGraphExecChildGraphNodeSetParams");
    return nullptr;
  }

 private:
  /// A stream can be in one capture only, so a graph within a graph takes another.
  static Owned<cudaGraph_t> capture_apart(const Section<Cuda>& work, cudaGraph_t body = nullptr) {
    const Owned<cudaStream_t> stream{Cuda::create_stream()};
    gpu::detail::StreamCapture capture{stream.get(), body};
    work(stream.get());
    return capture.end();
  }

  Cuda& backend_;
  gpu::detail::HostCalls host_calls_;
  std::size_t host_nodes_ = 0;
  Owned<cudaGraph_t> graph_;  // An update names its nodes.
  Owned<cudaGraphExec_t> executable_;
  std::vector<cudaGraphNode_t> tasks_;

  // While recording.
  std::vector<Owned<cudaStream_t>> side_streams_;
  std::optional<gpu::detail::StreamCapture> capture_;
};

static_assert(HasGraphs<Cuda>);

}  // namespace cannpp::inline CANNPP_ABI
