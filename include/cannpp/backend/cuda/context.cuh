#pragma once

#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/core/error.hpp>

#include <cuda.h>
#include <cuda_runtime.h>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

/// A device's primary context, which is the one that the CUDA runtime and its other users work in.
///
/// `cudaSetDevice` cannot be undone: it replaces a context that the application made itself, and going back
/// to device 0 would open that device for a thread that had none. So this uses the driver's stack of
/// contexts. Thread-safe.
class PrimaryContext {
 public:
  explicit PrimaryContext(int id) {
    check(cudaInitDevice(id, 0, 0), "cudaInitDevice");
    check(status_of(driver().get_device(&device_, id)), "cuDeviceGet");
    check(status_of(driver().retain(&context_, device_)), "cuDevicePrimaryCtxRetain");
  }

  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext() { driver().release(device_); }

  /// Makes the context current on this thread while it lives.
  class [[nodiscard]] Binding {
   public:
    explicit Binding(const PrimaryContext& primary) : pushed_{status_of(driver().push(primary.context_))} {
      check_wait(pushed_, "cuCtxPushCurrent");
    }

    Binding(const Binding&) = delete;
    Binding& operator=(const Binding&) = delete;

    ~Binding() {
      CUcontext popped = nullptr;
      if (pushed_ == cudaSuccess) driver().pop(&popped);
    }

   private:
    cudaError_t pushed_;
  };

 private:
  template <class Function>
  static Function* find(const char* name) {
    constexpr unsigned interface_version = 12000;
    void* address = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &address, interface_version, cudaEnableDefault),
          "cudaGetDriverEntryPointByVersion");
    if (address == nullptr) refuse("the CUDA driver has no {}", name);
    return reinterpret_cast<Function*>(address);
  }

  /// Found at run time, so that a program needs no libcuda to link, or to start on a machine without a GPU.
  struct Driver {
    decltype(&cuDeviceGet) get_device = find<decltype(cuDeviceGet)>("cuDeviceGet");
    decltype(&cuDevicePrimaryCtxRetain) retain =
        find<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
    decltype(&cuDevicePrimaryCtxRelease) release =
        find<decltype(cuDevicePrimaryCtxRelease)>("cuDevicePrimaryCtxRelease");
    decltype(&cuCtxPushCurrent) push = find<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent");
    decltype(&cuCtxPopCurrent) pop = find<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent");
  };

  static const Driver& driver() {
    static const Driver functions;
    return functions;
  }

  /// The driver and the runtime give an error the same number.
  static cudaError_t status_of(CUresult result) noexcept { return static_cast<cudaError_t>(result); }

  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
};

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
