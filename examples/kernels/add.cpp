// A binary of one kernel, for Cpu: g++ -std=c++20 -O2 -shared -fPIC -Iinclude add.cpp -o add.so

#include <cannpp/cpu/kernel_export.hpp>

#include <cstdint>

namespace {

void add(cannpp::cpu::Block block, const float* x, const float* y, float* z, std::uint32_t count) {
  const auto [begin, end] = block.range(count);
  for (std::size_t i = begin; i < end; ++i) z[i] = x[i] + y[i];
}

}  // namespace

CANNPP_EXPORT_KERNEL(add);
