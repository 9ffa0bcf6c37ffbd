// The emulated streams, events and launches. Each stream has a thread.

#include "machine.hpp"

#include <dlfcn.h>

#include <chrono>
#include <optional>
#include <thread>
#include <utility>

namespace emulator {
namespace {

using Clock = std::chrono::steady_clock;

/// Has its time once the stream has got there.
using Record = std::optional<Clock::time_point>;

void serve(const std::shared_ptr<CUstream_st>& stream) {
  forbid_calls_on_this_thread();
  Lock lock{machine().mutex};
  while (true) {
    stream->wake.wait(lock, [&] { return stream->destroyed || !stream->queue.empty(); });
    if (stream->queue.empty()) return;
    const CUstream_st::Work work = std::move(stream->queue.front());
    stream->queue.pop_front();
    if (work.even_after_fault || stream->context->fault == cudaSuccess) {
      lock.unlock();
      work.run();
      lock.lock();
    }
    ++stream->finished;
    --stream->context->unfinished;
    machine().progress.notify_all();
  }
}

cudaStream_t open_stream(CUctx_st& context) {
  const auto stream = std::make_shared<CUstream_st>();
  stream->context = &context;
  machine().streams[stream.get()] = stream;
  std::thread{serve, stream}.detach();
  return stream.get();
}

/// Null for a handle that names no stream.
CUstream_st* resolve(cudaStream_t stream, CUctx_st& context) {
  if (stream != nullptr) return machine().streams.contains(stream) ? stream : nullptr;
  if (context.default_stream == nullptr) context.default_stream = open_stream(context);
  return context.default_stream;
}

cudaError_t succeed(CUctx_st& /*context*/, Lock& /*lock*/) { return cudaSuccess; }

const void* library_of(const void* address) {
  Dl_info info{};
  ::dladdr(address, &info);
  return info.dli_fbase;
}

CUstream_st per_thread_stream;

}  // namespace

cudaError_t on_stream(cudaStream_t stream, const std::function<cudaError_t(CUstream_st&, Lock&)>& call) {
  return in_context([&](CUctx_st& context, Lock& lock) {
    CUstream_st* const queue = resolve(stream, context);
    return queue != nullptr && queue->context == &context ? call(*queue, lock)
                                                          : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t enqueue(CUstream_st& stream, CUstream_st::Work work) {
  if (stream.captured.capture) return capture_work(stream, std::move(work));
  stream.queue.push_back(std::move(work));
  ++stream.submitted;
  ++stream.context->unfinished;
  stream.wake.notify_one();
  return cudaSuccess;
}

cudaError_t wait_for(CUstream_st& stream, Lock& lock) {
  if (stream.captured.capture) return spoil(stream.captured, cudaErrorStreamCaptureUnsupported);
  machine().progress.wait(lock, [&, last = stream.submitted] { return stream.finished >= last; });
  return stream.context->fault;
}

void wait_for(CUctx_st& context, Lock& lock) {
  machine().progress.wait(lock, [&] { return context.unfinished == 0; });
}

cudaError_t launch(const void* runtime, const void* kernel, Launch grid, cudaStream_t stream) {
  const bool registered = library_of(kernel) == library_of(runtime);
  return on_stream(stream, [&](CUstream_st& queue, Lock& lock) {
    if (!registered) return cudaErrorInvalidDeviceFunction;
    const unsigned threads = grid.threads.x * grid.threads.y;
    constexpr std::size_t dynamic_shared_bytes = 47 << 10;  // Of 48 KiB, with the rest for static variables.
    if (grid.blocks.x == 0 || grid.blocks.x > INT32_MAX || threads == 0 || threads > 1024 ||
        grid.shared_bytes > dynamic_shared_bytes) {
      return cudaErrorInvalidConfiguration;
    }
    if (queue.context->loaded_kernels.insert(kernel).second) {
      ++machine().totals.late_loads;
      wait_for(*queue.context, lock);
    }
    const auto work = [grid] {
      const std::size_t accesses = run(grid);
      const Lock finished{machine().mutex};
      machine().totals.vector_accesses += accesses;
    };
    return enqueue(queue, {.run = work, .type = cudaGraphNodeTypeKernel});
  });
}

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

struct CUevent_st {
  std::shared_ptr<Record> latest = std::make_shared<Record>(Clock::now());
  CapturePoint captured;
};

CUstream_st* const cudaStreamPerThread = &per_thread_stream;

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/, const void* kernel) {
  return in_context([&](CUctx_st& context, Lock& lock) {
    if (context.loaded_kernels.insert(kernel).second) wait_for(context, lock);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return in_context([&](CUctx_st& context, Lock&) {
    *stream = open_stream(context);
    ++machine().totals.live_streams;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const cudaError_t status = in_context(succeed);
  const Lock lock{machine().mutex};
  const auto entry = machine().streams.extract(stream);
  require(!entry.empty(), "a stream must be destroyed once");
  require(!stream->captured.capture, "a stream must not be destroyed under capture");
  stream->destroyed = true;
  stream->wake.notify_one();
  --machine().totals.live_streams;
  return status;
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return in_context([&](CUctx_st& context, Lock&) {
    const CUstream_st* const queue = resolve(stream, context);
    if (queue == nullptr) return cudaErrorInvalidResourceHandle;
    if (queue->captured.capture) return spoil(queue->captured, cudaErrorStreamCaptureUnsupported);
    *device = queue->context->device;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return on_stream(stream, [](CUstream_st& queue, Lock&) {
    if (queue.captured.capture) return spoil(queue.captured, cudaErrorStreamCaptureUnsupported);
    return queue.finished == queue.submitted ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return on_stream(stream, [](CUstream_st& queue, Lock& lock) { return wait_for(queue, lock); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void*), void* argument) {
  return on_stream(stream, [&](CUstream_st& queue, Lock&) {
    return enqueue(queue, {.run = [=] { function(argument); }, .type = cudaGraphNodeTypeHost});
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return in_context([&](CUctx_st&, Lock&) {
    *event = new CUevent_st;
    ++machine().totals.live_events;
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const cudaError_t status = in_context(succeed);
  const Lock lock{machine().mutex};
  delete event;
  --machine().totals.live_events;
  return status;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return on_stream(stream, [&](CUstream_st& queue, Lock&) {
    event->captured = queue.captured;
    if (event->captured.capture) return cudaSuccess;
    event->latest = std::make_shared<Record>();
    const auto stamp = [record = event->latest] {
      const Lock lock{machine().mutex};
      *record = Clock::now();
    };
    return enqueue(queue, {stamp, true});
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event) {
  return on_stream(stream, [&](CUstream_st& queue, Lock&) {
    if (queue.captured.capture || event->captured.capture) return capture_wait(queue, event->captured);
    const auto wait = [record = event->latest] {
      Lock lock{machine().mutex};
      machine().progress.wait(lock, [&] { return record->has_value(); });
    };
    return enqueue(queue, {wait});
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return in_context([&](CUctx_st&, Lock&) {
    if (event->captured.capture) return spoil(event->captured, cudaErrorCapturedEvent);
    return *event->latest ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return in_context([&](CUctx_st& context, Lock& lock) {
    if (event->captured.capture) return spoil(event->captured, cudaErrorCapturedEvent);
    machine().progress.wait(lock, [record = event->latest] { return record->has_value(); });
    return context.fault;
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return in_context([&](CUctx_st&, Lock&) {
    if (!*start->latest || !*end->latest) return cudaErrorNotReady;
    *milliseconds = std::chrono::duration<float, std::milli>{**end->latest - **start->latest}.count();
    return cudaSuccess;
  });
}

// NOLINTEND(readability-identifier-naming)
