#pragma once

#include <cannpp/backend/cuda/host_calls.cuh>
#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/core/error.hpp>

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <type_traits>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

// CUDA 13 gave these three the plain names.
#if defined(CUDART_VERSION) && CUDART_VERSION < 13000
inline constexpr auto& get_capture_info = cudaStreamGetCaptureInfo_v3;
inline constexpr auto& update_capture_dependencies = cudaStreamUpdateCaptureDependencies_v2;
inline constexpr auto& add_node = cudaGraphAddNode_v2;
#else
inline constexpr auto& get_capture_info = cudaStreamGetCaptureInfo;
inline constexpr auto& update_capture_dependencies = cudaStreamUpdateCaptureDependencies;
inline constexpr auto& add_node = cudaGraphAddNode;
#endif

struct ReleaseHandle {
  void operator()(cudaGraph_t graph) const noexcept { report(cudaGraphDestroy(graph), "cudaGraphDestroy"); }
  void operator()(cudaGraphExec_t graph) const noexcept {
    report(cudaGraphExecDestroy(graph), "cudaGraphExecDestroy");
  }
  void operator()(cudaStream_t stream) const noexcept {
    report(cudaStreamDestroy(stream), "cudaStreamDestroy");
  }
  void operator()(cudaEvent_t event) const noexcept { report(cudaEventDestroy(event), "cudaEventDestroy"); }

  static void report(cudaError_t status, const char* call) noexcept {
    cannpp::detail::reporting("~Graph", [&] { check_release(status, call); });
  }
};

/// A native handle. Its context must be current when it dies.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, ReleaseHandle>;

/// Where a stream that is being captured stands, until the next call on it.
class CaptureTip {
 public:
  explicit CaptureTip(cudaStream_t stream) : stream_{stream} {
    cudaStreamCaptureStatus status{};
    check(get_capture_info(stream, &status, nullptr, &graph_, &nodes_, &edges_, &count_),
          "cudaStreamGetCaptureInfo");
    if (status != cudaStreamCaptureStatusActive) refuse("an earlier CUDA call has invalidated the capture");
  }

  [[nodiscard]] cudaGraph_t graph() const noexcept { return graph_; }

  /// Adds a node as the stream's next piece of work.
  cudaGraphNode_t append(cudaGraphNodeParams& parameters) const {
    cudaGraphNode_t node = nullptr;
    check(add_node(&node, graph_, nodes_, edges_, count_, &parameters), "cudaGraphAddNode");
    check(update_capture_dependencies(stream_, &node, nullptr, 1, cudaStreamSetCaptureDependencies),
          "cudaStreamUpdateCaptureDependencies");
    return node;
  }

 private:
  cudaStream_t stream_;
  cudaGraph_t graph_ = nullptr;
  const cudaGraphNode_t* nodes_ = nullptr;
  const cudaGraphEdgeData* edges_ = nullptr;
  std::size_t count_ = 0;
};

/// A stream under capture, until `end` or until this dies.
///
/// The relaxed mode lets any thread end it, and lets the pools allocate and poll meanwhile. Freeing memory
/// waits for the whole device, which is no safe thing to do during a capture, and so is put off.
class StreamCapture {
 public:
  /// Into a new graph, or into the body of a conditional node.
  explicit StreamCapture(cudaStream_t stream, cudaGraph_t body = nullptr) : stream_{stream}, body_{body} {
    if (body == nullptr) {
      check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
    } else {
      check(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed),
            "cudaStreamBeginCaptureToGraph");
    }
    host_calls_.expect(1);
  }

  StreamCapture(const StreamCapture&) = delete;
  StreamCapture& operator=(const StreamCapture&) = delete;

  ~StreamCapture() {
    Owned<cudaGraph_t> unwanted;
    if (open_) dismiss(close(unwanted));
  }

  /// Null for a body, which its node owns.
  Owned<cudaGraph_t> end() {
    Owned<cudaGraph_t> graph;
    check(close(graph), "cudaStreamEndCapture");
    return graph;
  }

 private:
  cudaError_t close(Owned<cudaGraph_t>& result) noexcept {
    open_ = false;
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream_, &graph);
    host_calls_.cancel(1);
    if (status == cudaSuccess && body_ == nullptr) result.reset(graph);
    return status;
  }

  cudaStream_t stream_;
  cudaGraph_t body_;
  HostCalls host_calls_;
  bool open_ = true;
};

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
