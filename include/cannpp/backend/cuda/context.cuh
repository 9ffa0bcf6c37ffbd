#pragma once

#include <cannpp/backend/cuda/driver.cuh>
#include <cannpp/backend/cuda/status.cuh>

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
    driver().get_device(&device_, id);
    driver().retain(&context_, device_);
  }

  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext() { driver().release.status(device_); }

  /// Makes the context current on this thread while it lives.
  class [[nodiscard]] Binding {
   public:
    explicit Binding(const PrimaryContext& primary) : pushed_{driver().push.status(primary.context_)} {
      check_wait(pushed_, "cuCtxPushCurrent");
    }

    Binding(const Binding&) = delete;
    Binding& operator=(const Binding&) = delete;

    ~Binding() {
      CUcontext popped = nullptr;
      if (pushed_ == cudaSuccess) driver().pop.status(&popped);
    }

   private:
    cudaError_t pushed_;
  };

 private:
  struct Driver {
    DriverCall<decltype(cuDeviceGet)> get_device{"cuDeviceGet"};
    DriverCall<decltype(cuDevicePrimaryCtxRetain)> retain{"cuDevicePrimaryCtxRetain"};
    DriverCall<decltype(cuDevicePrimaryCtxRelease)> release{"cuDevicePrimaryCtxRelease"};
    DriverCall<decltype(cuCtxPushCurrent)> push{"cuCtxPushCurrent"};
    DriverCall<decltype(cuCtxPopCurrent)> pop{"cuCtxPopCurrent"};
  };

  static const Driver& driver() {
    static const Driver functions;
    return functions;
  }

  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
};

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
