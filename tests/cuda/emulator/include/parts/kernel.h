#pragma once

// The part of the CUDA runtime for kernels in binary files. Here a binary is a shared object for the host,
// which exports one CUkern_st named emulated_kernel_NAME for each kernel.

#include <cstddef>
#include <span>

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

struct CUkern_st {
  std::span<const std::size_t> parameter_sizes;
  void (*run)(unsigned thread, unsigned threads, const void* const* arguments);  ///< Counted over the grid.
};

using cudaKernel_t = CUkern_st*;
using cudaLibrary_t = struct CUlib_st*;

cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* file, std::nullptr_t jit_options,
                                    std::nullptr_t jit_values, unsigned jit_count, std::nullptr_t options,
                                    std::nullptr_t values, unsigned count);
cudaError_t cudaLibraryUnload(cudaLibrary_t library);
cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name);
cudaError_t cudaFuncGetParamInfo(const void* kernel, std::size_t index, std::size_t* offset,
                                 std::size_t* size);
cudaError_t cudaLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream);

// NOLINTEND(readability-identifier-naming)
