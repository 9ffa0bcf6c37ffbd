#pragma once

#include <cannpp/backend/cuda/allocator.cuh>
#include <cannpp/backend/cuda/context.cuh>
#include <cannpp/backend/cuda/host_calls.cuh>
#include <cannpp/backend/cuda/preload.cuh>
#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/backend/cuda/transfer.cuh>
#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>

#include <cuda_runtime.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {
namespace gpu::detail {

/// One opened GPU. Users know it as `Cuda`.
class Runtime {
 public:
  using NativeDevice = int;
  using NativeStream = cudaStream_t;
  using NativeEvent = cudaEvent_t;

  static constexpr std::string_view name = "Cuda";
  static constexpr std::array dlpack_device_types{2, 13};  // kDLCUDA, kDLCUDAManaged

  /// 0 on a machine with no GPU or no driver. A driver that is too old is an Error.
  static int device_count() {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess) return count;
    int driver_version = 0;
    cudaDriverGetVersion(&driver_version);
    const bool no_gpu = status == cudaErrorNoDevice || status == cudaErrorStubLibrary || driver_version == 0;
    if (!no_gpu) throw_status(status, "cudaGetDeviceCount");
    dismiss(status);
    return 0;
  }

  explicit Runtime(int id) : id_{id}, context_{id} {
    const auto binding = bind();
    int multiprocessors = 0;
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, id),
          "cudaDeviceGetAttribute");
    check(cudaDeviceGetAttribute(&cache_bytes_, cudaDevAttrL2CacheSize, id), "cudaDeviceGetAttribute");
    std::size_t free_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &properties_.memory_bytes), "cudaMemGetInfo");
    const auto cores = static_cast<std::uint32_t>(multiprocessors);
    properties_.cores = {cores, cores};
    preloader_.catch_up();
  }

  ~Runtime() {
    cannpp::detail::reporting("~Device", [this] {
      const auto binding = bind();
      allocator_.free_retired();
    });
  }

  [[nodiscard]] NativeDevice native() const noexcept { return id_; }
  [[nodiscard]] DeviceProperties properties() const noexcept { return properties_; }
  [[nodiscard]] std::size_t cache_bytes() const noexcept { return static_cast<std::size_t>(cache_bytes_); }
  PrimaryContext::Binding bind() const { return PrimaryContext::Binding{context_}; }

  void* allocate(MemorySpace space, std::size_t bytes) { return allocator_.allocate(space, bytes); }
  void free(MemorySpace space, void* data) { allocator_.free(space, data); }

  /// It neither waits for the application's default stream nor holds it up.
  static NativeStream create_stream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    return stream;
  }

  /// The legacy one, whatever null means in this build.
  static NativeStream default_stream() noexcept {
    return null_stream_is_per_thread ? cudaStreamLegacy : nullptr;
  }

  static void destroy_stream(NativeStream stream) {
    check_release(cudaStreamDestroy(stream), "cudaStreamDestroy");
  }

  static void synchronize_stream(NativeStream stream) {
    check_wait(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  }

  static bool stream_idle(NativeStream stream) {
    return check_query(cudaStreamQuery(stream), "cudaStreamQuery");
  }

  void check_borrowed(NativeStream stream) const {
    if (stream == cudaStreamPerThread || (stream == nullptr && null_stream_is_per_thread)) {
      refuse("the per-thread default stream is another stream on each thread, so no handle can name it");
    }
    if (is_captured(stream)) {  // Asking for its device would invalidate that capture.
      refuse("the native stream is being captured, but not by a Capture or GraphBuilder of this library");
    }
    int device = 0;
    check(cudaStreamGetDevice(stream, &device), "cudaStreamGetDevice");
    if (device != id_) refuse("the native stream is on device {}, not on device {}", device, id_);
  }

  static NativeEvent create_event() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event), "cudaEventCreate");
    return event;
  }

  static void destroy_event(NativeEvent event) { check_release(cudaEventDestroy(event), "cudaEventDestroy"); }

  static void record_event(NativeStream stream, NativeEvent event) {
    check(cudaEventRecord(event, stream), "cudaEventRecord");
  }

  static void wait_event(NativeStream stream, NativeEvent event) {
    check(cudaStreamWaitEvent(stream, event), "cudaStreamWaitEvent");
  }

  static void synchronize_event(NativeEvent event) {
    check_wait(cudaEventSynchronize(event), "cudaEventSynchronize");
  }

  static bool event_ready(NativeEvent event) { return check_query(cudaEventQuery(event), "cudaEventQuery"); }

  static Milliseconds elapsed(NativeEvent start, NativeEvent end) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, end), "cudaEventElapsedTime");
    return Milliseconds{milliseconds};
  }

  static void copy(NativeStream stream, const MemoryRegion& src, const MemoryRegion& dst,
                   Scratch& /*unused*/) {
    detail::copy(stream, src, dst);
  }

  static void fill(NativeStream stream, const MemoryRegion& dst, std::span<const std::byte> pattern,
                   Scratch& /*unused*/) {
    detail::fill(stream, dst, pattern);
  }

  void launch_host(NativeStream stream, HostCall& call) {
    // A static Device is older than some of the kernels' entries, and so is one opened before a plug-in.
    if (!host_calls_.pending()) preloader_.catch_up();
    host_calls_.launch(stream, call);
  }

 private:
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  static constexpr bool null_stream_is_per_thread = true;
#else
  static constexpr bool null_stream_is_per_thread = false;
#endif

  /// False if CUDA cannot tell, as for the legacy stream while another is being captured.
  static bool is_captured(NativeStream stream) noexcept {
    cudaStreamCaptureStatus capture{};
    const cudaError_t status = cudaStreamIsCapturing(stream, &capture);
    dismiss(status);
    return status == cudaSuccess && capture != cudaStreamCaptureStatusNone;
  }

  int id_;
  PrimaryContext context_;
  DeviceProperties properties_{};
  int cache_bytes_ = 0;
  HostCalls host_calls_;
  Allocator allocator_;
  Preloader preloader_;
};

}  // namespace gpu::detail

/// The backend for NVIDIA GPUs. Its cores, of both kinds, are the multiprocessors.
class Cuda : public gpu::detail::Runtime {
 public:
  using Runtime::Runtime;
};

static_assert(Backend<Cuda> && ChecksBorrowedStreams<Cuda>);

}  // namespace cannpp::inline CANNPP_ABI
