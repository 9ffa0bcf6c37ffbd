// The same kernel for Cuda: nvcc -arch=sm_90 -fatbin add.cu -o add.bin

#include <cstdint>

extern "C" __global__ void add(const float* x, const float* y, float* z, std::uint32_t count) {
  const std::uint64_t threads = std::uint64_t{gridDim.x} * blockDim.x;
  for (std::uint64_t i = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) {
    z[i] = x[i] + y[i];
  }
}
