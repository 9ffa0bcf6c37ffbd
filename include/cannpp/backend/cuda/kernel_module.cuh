#pragma once

#include <cannpp/backend/cuda/backend.cuh>
#include <cannpp/backend/cuda/host_calls.cuh>
#include <cannpp/backend/cuda/launch.cuh>
#include <cannpp/backend/cuda/status.cuh>
#include <cannpp/core/error.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/runtime/kernel_binary.hpp>

#include <cuda_runtime.h>
#include <fmt/ranges.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace gpu::detail {

/// Unloading may wait for the whole device, as freeing does. So while a host function is pending, a library
/// is left for the next one's unloading to take along. Thread-safe.
class UnloadLibrary {
 public:
  void operator()(cudaLibrary_t library) const noexcept {
    Retired& retired = cannpp::detail::ProcessLocal<Retired>::get().value;
    std::unique_lock lock{retired.mutex};
    retired.libraries.push_back(library);
    if (host_calls_.pending()) return;
    const std::vector<cudaLibrary_t> libraries = std::exchange(retired.libraries, {});
    lock.unlock();
    for (const cudaLibrary_t each : libraries) {
      cannpp::detail::reporting("~KernelBinary",
                                [&] { check_release(cudaLibraryUnload(each), "cudaLibraryUnload"); });
    }
  }

 private:
  struct Retired {
    std::mutex mutex;
    std::vector<cudaLibrary_t> libraries;
  };

  HostCalls host_calls_;
};

inline std::vector<std::size_t> parameter_sizes(cudaKernel_t kernel) {
  for (std::vector<std::size_t> sizes;;) {
    std::size_t offset = 0;
    std::size_t size = 0;
    const cudaError_t status = cudaFuncGetParamInfo(kernel, sizes.size(), &offset, &size);
    if (status == cudaErrorInvalidValue) {  // Past the last one.
      dismiss(status);
      return sizes;
    }
    check(status, "cudaFuncGetParamInfo");
    sizes.push_back(size);
  }
}

}  // namespace gpu::detail

/// A cubin, fatbin or PTX file.
template <>
class KernelModule<Cuda> {
 public:
  static constexpr std::size_t max_blocks = gpu::detail::max_grid_blocks;
  static constexpr bool blocks_take_turns = false;

  struct Function {
    cudaKernel_t kernel;

    [[nodiscard]] cudaKernel_t native() const noexcept { return kernel; }
    static std::size_t blocks_for(CoreCount cores) noexcept { return cores.vector_cores; }

    std::shared_ptr<const void> launch(const KernelCall<Cuda>& call, const LaunchGrid& grid,
                                       std::shared_ptr<const void> binary) const {
      const dim3 blocks{static_cast<unsigned>(call.blocks)};
      const dim3 threads{static_cast<unsigned>(detail::checked_count("threads", grid.threads, 1, 1024))};
      const std::size_t shared_bytes = detail::checked_count("shared_bytes", grid.shared_bytes, 0, INT32_MAX);
      std::vector<void*> arguments;
      arguments.reserve(call.arguments.size());
      for (const KernelArgument& argument : call.arguments)
        arguments.push_back(const_cast<void*>(argument.passed()));
      gpu::detail::check(cudaLaunchKernel(static_cast<const void*>(kernel), blocks, threads, arguments.data(),
                                          shared_bytes, call.stream),
                         "cudaLaunchKernel");
      return binary;
    }
  };

  explicit KernelModule(const std::string& path) : path_{path} {
    cudaLibrary_t library = nullptr;
    gpu::detail::check(
        cudaLibraryLoadFromFile(&library, path.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "cudaLibraryLoadFromFile of " + path);
    library_.reset(library);
  }

  [[nodiscard]] cudaLibrary_t native() const noexcept { return library_.get(); }

  /// Loads the kernel onto the device, which may wait for all its work, so that no launch has to.
  [[nodiscard]] Function find(const std::string& name, std::span<const KernelParameter> signature) const {
    const std::string subject = fmt::format("{} in {}", name, path_);
    cudaKernel_t kernel = nullptr;
    gpu::detail::check(cudaLibraryGetKernel(&kernel, native(), name.c_str()),
                       "cudaLibraryGetKernel for " + subject);
    cudaFuncAttributes attributes{};
    gpu::detail::check(cudaFuncGetAttributes(&attributes, static_cast<const void*>(kernel)),
                       "cudaFuncGetAttributes for " + subject);

    std::vector<std::size_t> declared;
    for (const KernelParameter& parameter : signature) declared.push_back(parameter.size());
    if (const std::vector<std::size_t> sizes = gpu::detail::parameter_sizes(kernel); sizes != declared) {
      refuse("{} takes parameters of {} bytes, not {}", subject, sizes, declared);
    }
    return {kernel};
  }

 private:
  std::string path_;
  std::unique_ptr<std::remove_pointer_t<cudaLibrary_t>, gpu::detail::UnloadLibrary> library_;
};

static_assert(LoadsKernels<Cuda>);

}  // namespace cannpp::inline CANNPP_ABI
