#pragma once

// What the parts of the emulated runtime share.

#include "emulator.hpp"

#include <cuda.h>
#include <cuda_runtime.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

namespace emulator {

struct Capture;

/// Where a stream or an event stands in a capture: behind these nodes.
struct CapturePoint {
  std::shared_ptr<Capture> capture;  ///< Null outside any.
  std::vector<cudaGraphNode_t> nodes;
};

}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

struct CUctx_st {
  int device = 0;
  cudaError_t fault = cudaSuccess;
  std::size_t unfinished = 0;
  std::set<const void*> loaded_kernels;
  cudaStream_t default_stream = nullptr;
};

struct CUstream_st {
  struct Work {
    std::function<void()> run;
    bool even_after_fault = false;
    cudaGraphNodeType type = cudaGraphNodeTypeMemcpy;
  };

  CUctx_st* context = nullptr;
  std::deque<Work> queue;
  std::size_t submitted = 0;
  std::size_t finished = 0;
  bool destroyed = false;
  emulator::CapturePoint captured;
  std::condition_variable wake;
};

// NOLINTEND(readability-identifier-naming)

namespace emulator {

using Lock = std::unique_lock<std::mutex>;

struct Allocation {
  std::size_t bytes;
  bool on_device;
};

struct Machine {
  std::mutex mutex;  ///< Guards everything, streams and events too.
  std::condition_variable progress;
  std::array<CUctx_st, device_count> contexts;
  std::map<const std::byte*, Allocation, std::greater<>> allocations;
  std::map<cudaStream_t, std::shared_ptr<CUstream_st>> streams;
  Totals totals;
};

/// Never destroyed, because static objects use it to the end.
Machine& machine();

/// Runs an API call, locked. It fails if the thread has no context, which catches a missing binding.
cudaError_t in_context(const std::function<cudaError_t(CUctx_st&, Lock&)>& call);

/// The same for a call on a stream, which must belong to that context.
cudaError_t on_stream(cudaStream_t stream, const std::function<cudaError_t(CUstream_st&, Lock&)>& call);

cudaError_t enqueue(CUstream_st& stream, CUstream_st::Work work);
cudaError_t wait_for(CUstream_st& stream, Lock& lock);
void wait_for(CUctx_st& context, Lock& lock);

/// What becomes of work and of a wait under capture, and of a call that has no meaning there.
cudaError_t capture_work(CUstream_st& stream, CUstream_st::Work work);
cudaError_t capture_wait(CUstream_st& stream, const CapturePoint& event);
cudaError_t spoil(const CapturePoint& point, cudaError_t status);

/// Forbids this thread any API call, as CUDA does inside a host function.
void forbid_calls_on_this_thread();

}  // namespace emulator
