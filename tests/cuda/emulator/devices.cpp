// The emulated devices, contexts, errors and memory. A call that may wait in CUDA does wait here.

#include "machine.hpp"

#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

namespace emulator {
namespace {

constexpr std::size_t memory_bytes = std::size_t{1} << 30;
constexpr int cache_bytes = 64 << 10;

thread_local cudaError_t last_error = cudaSuccess;
thread_local bool calls_forbidden = false;

// Without a destructor, because static objects bind after this thread's other objects are gone.
thread_local std::array<CUcontext, 16> context_stack{};
thread_local std::size_t context_depth = 0;

cudaError_t driver_status = cudaSuccess;
int driver_version = CUDART_VERSION;

cudaError_t noted(cudaError_t status) {
  if (status != cudaSuccess) last_error = status;
  return status;
}

cudaError_t allocate(void** data, std::size_t bytes, bool on_device) {
  return in_context([&](CUctx_st&, Lock&) {
    if (!on_device && bytes > memory_bytes) return cudaErrorInvalidValue;  // As some drivers do.
    std::size_t used = 0;
    for (const auto& [start, allocation] : machine().allocations) used += allocation.bytes;
    if (bytes > memory_bytes - used || ::posix_memalign(data, 256, bytes) != 0)
      return cudaErrorMemoryAllocation;
    machine().allocations[static_cast<std::byte*>(*data)] = {bytes, on_device};
    return cudaSuccess;
  });
}

cudaError_t release(void* data, bool on_device) {
  require(context_depth > 0 && !calls_forbidden, "memory must be freed in a context");
  CUctx_st& context = *context_stack[context_depth - 1];
  Lock lock{machine().mutex};
  wait_for(context, lock);  // After a fault too, which here does not stop a kernel that is running.
  const auto allocation = machine().allocations.extract(static_cast<std::byte*>(data));
  require(allocation && allocation.mapped().on_device == on_device,
          "memory must be freed as it was allocated");
  std::free(data);
  return noted(context.fault);
}

/// Null for pageable memory.
const Allocation* find_allocation(const void* data) {
  const auto* const address = static_cast<const std::byte*>(data);
  const auto below = machine().allocations.lower_bound(address);
  return below != machine().allocations.end() && address < below->first + below->second.bytes ? &below->second
                                                                                              : nullptr;
}

}  // namespace

Machine& machine() {
  static auto* const only = new Machine;
  return *only;
}

cudaError_t in_context(const std::function<cudaError_t(CUctx_st&, Lock&)>& call) {
  require(!calls_forbidden, "a host function must not call CUDA");
  if (context_depth == 0) return noted(cudaErrorDeviceUninitialized);
  CUctx_st& context = *context_stack[context_depth - 1];
  Lock lock{machine().mutex};
  return noted(context.fault != cudaSuccess ? context.fault : call(context, lock));
}

void forbid_calls_on_this_thread() { calls_forbidden = true; }

Totals totals() {
  const Lock lock{machine().mutex};
  Totals now = machine().totals;
  now.live_allocations = machine().allocations.size();
  return now;
}

int current_device() { return context_depth == 0 ? -1 : context_stack[context_depth - 1]->device; }

void set_fault(int device, cudaError_t status) {
  const Lock lock{machine().mutex};
  machine().contexts.at(static_cast<std::size_t>(device)).fault = status;
}

void set_driver(cudaError_t status, int version) {
  driver_status = status;
  driver_version = version;
}

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const Lock lock{machine().mutex};
  *context = &machine().contexts.at(static_cast<std::size_t>(device));
  if ((*context)->device != device) (*context)->device = device;
  ++machine().totals.context_references;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  const Lock lock{machine().mutex};
  --machine().totals.context_references;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  require(!calls_forbidden, "a host function must not call CUDA");
  context_stack.at(context_depth++) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = context_stack.at(--context_depth);
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned /*version*/,
                                             unsigned /*flags*/) {
  *address = nullptr;
  const auto offer = [&](std::string_view known, auto* function) {
    if (known == name) *address = reinterpret_cast<void*>(function);
  };
  offer("cuDeviceGet", cuDeviceGet);
  offer("cuDevicePrimaryCtxRetain", cuDevicePrimaryCtxRetain);
  offer("cuDevicePrimaryCtxRelease", cuDevicePrimaryCtxRelease);
  offer("cuCtxPushCurrent", cuCtxPushCurrent);
  offer("cuCtxPopCurrent", cuCtxPopCurrent);
  offer("cuStreamWriteValue64", cuStreamWriteValue64);
  offer("cuStreamWaitValue64", cuStreamWaitValue64);
  offer("cuMemGetAllocationGranularity", cuMemGetAllocationGranularity);
  offer("cuMemCreate", cuMemCreate);
  offer("cuMemRelease", cuMemRelease);
  offer("cuMemExportToShareableHandle", cuMemExportToShareableHandle);
  offer("cuMemImportFromShareableHandle", cuMemImportFromShareableHandle);
  offer("cuMemAddressReserve", cuMemAddressReserve);
  offer("cuMemAddressFree", cuMemAddressFree);
  offer("cuMemMap", cuMemMap);
  offer("cuMemUnmap", cuMemUnmap);
  offer("cuMemSetAccess", cuMemSetAccess);
  return cudaSuccess;
}

const char* cudaGetErrorName(cudaError_t /*status*/) { return "an emulated error"; }
const char* cudaGetErrorString(cudaError_t /*status*/) { return "its description"; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (driver_status == cudaSuccess) *count = device_count;
  return noted(driver_status);
}

cudaError_t cudaInitDevice(int device, unsigned /*device_flags*/, unsigned /*flags*/) {
  return noted(device >= 0 && device < device_count ? cudaSuccess : cudaErrorInvalidDevice);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = attribute == cudaDevAttrL2CacheSize ? cache_bytes : multiprocessors;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  *free_bytes = *total_bytes = memory_bytes;
  return in_context([](CUctx_st&, Lock&) { return cudaSuccess; });
}

cudaError_t cudaMalloc(void** data, std::size_t bytes) { return allocate(data, bytes, true); }
cudaError_t cudaMallocHost(void** data, std::size_t bytes) { return allocate(data, bytes, false); }
cudaError_t cudaFree(void* data) { return release(data, true); }
cudaError_t cudaFreeHost(void* data) { return release(data, false); }

cudaError_t cudaMemcpyAsync(void* dst, const void* src, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return on_stream(stream, [&](CUstream_st& queue, Lock& lock) {
    const Allocation* const from = find_allocation(src);
    const Allocation* const to = find_allocation(dst);
    const bool asynchronous = from != nullptr && to != nullptr && (from->on_device || to->on_device);
    std::function<void()> copy = [=] { std::memcpy(dst, src, bytes); };
    if (from == nullptr) {
      const auto* const start = static_cast<const char*>(src);
      copy = [dst, staged = std::string(start, bytes)] {
        staged.copy(static_cast<char*>(dst), staged.size());
      };
    }
    enqueue(queue, {std::move(copy)});
    return asynchronous ? cudaSuccess : wait_for(queue, lock);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int /*dst_device*/, const void* src, int /*src_device*/,
                                std::size_t bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, stream);
}

// NOLINTEND(readability-identifier-naming)
