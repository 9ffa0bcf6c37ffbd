// The tests' kernel, as a binary for the CUDA emulator.

#include <cuda_runtime.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace {

constexpr std::array<std::size_t, 5> mix_sizes{4, 1, 2, 8, 8};

void mix(unsigned thread, unsigned threads, const void* const* arguments) {
  const float scale = *static_cast<const float*>(arguments[0]);
  const float shift = *static_cast<const std::uint8_t*>(arguments[1]);
  const unsigned count = *static_cast<const std::uint16_t*>(arguments[2]);
  const float* const x = *static_cast<const float* const*>(arguments[3]);
  float* const y = *static_cast<float* const*>(arguments[4]);
  for (unsigned i = thread; i < count; i += threads) y[i] += scale * x[i] + shift;
}

}  // namespace

extern "C" const CUkern_st emulated_kernel_mix{mix_sizes, mix};
