// The emulated libraries of kernels.

#include "machine.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <string>
#include <vector>

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

struct CUlib_st {
  void* handle;
};

cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* file, std::nullptr_t /*jit_options*/,
                                    std::nullptr_t /*jit_values*/, unsigned /*jit_count*/,
                                    std::nullptr_t /*options*/, std::nullptr_t /*values*/,
                                    unsigned /*count*/) {
  constexpr auto invalid_kernel_image = static_cast<cudaError_t>(200);
  return in_context([&](CUctx_st&, Lock&) {
    void* const handle = ::dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) return invalid_kernel_image;
    *library = new CUlib_st{handle};
    return cudaSuccess;
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  const cudaError_t status = in_context([](CUctx_st& context, Lock& lock) {
    wait_for(context, lock);
    return cudaSuccess;
  });
  ::dlclose(library->handle);
  delete library;
  return status;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  constexpr auto symbol_not_found = static_cast<cudaError_t>(500);
  return in_context([&](CUctx_st&, Lock&) {
    *kernel =
        static_cast<cudaKernel_t>(::dlsym(library->handle, (std::string{"emulated_kernel_"} + name).c_str()));
    return *kernel != nullptr ? cudaSuccess : symbol_not_found;
  });
}

cudaError_t cudaFuncGetParamInfo(const void* kernel, std::size_t index, std::size_t* /*offset*/,
                                 std::size_t* size) {
  return in_context([&](CUctx_st&, Lock&) {
    const auto sizes = static_cast<const CUkern_st*>(kernel)->parameter_sizes;
    if (index >= sizes.size()) return cudaErrorInvalidValue;
    *size = sizes[index];
    return cudaSuccess;
  });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  const auto* const entry = static_cast<const CUkern_st*>(kernel);
  std::vector<std::vector<std::byte>> copies;
  for (const std::size_t size : entry->parameter_sizes) {
    const auto* const value = static_cast<const std::byte*>(arguments[copies.size()]);
    copies.emplace_back(value, value + size);
  }
  const auto body = [entry, copies, blocks, threads] {
    if (threadIdx.x >= threads.x) return;
    std::vector<const void*> pointers(copies.size());
    std::ranges::transform(copies, pointers.begin(), [](const auto& copy) { return copy.data(); });
    entry->run(blockIdx.x * threads.x + threadIdx.x, blocks.x * threads.x, pointers.data());
  };
  const dim3 whole_warps{(threads.x + warp_size - 1) / warp_size * warp_size};
  return emulator::launch(kernel, kernel, {blocks, whole_warps, shared_bytes, body}, stream);
}

// NOLINTEND(readability-identifier-naming)
