// A lambda as a kernel on Cpu, and what the debug-kernel option says about one that writes too far.

#include "example.hpp"

#include <cannpp/cpu/kernel.hpp>

#include <span>
#include <string>
#include <vector>

using namespace cannpp;

int main() {
  const Device<Cpu> device{0};
  const Stream stream{device};
  DeviceBuffer<float, Cpu> x{device, 1000};
  DeviceBuffer<float, Cpu> y{device, 1000};
  stream.fill(x, 2.0F);
  stream.fill(y, 1.0F);

  const auto axpy = [a = 3.0F](cpu::Block block, std::span<const float> in, std::span<float> out) {
    const auto [begin, end] = block.range(out.size());
    for (std::size_t i = begin; i < end; ++i) out[i] += a * in[i];
  };
  cpu::launch(stream, "axpy", 16, axpy, reading("x", x), updating("y", y));

  std::vector<float> result(y.size());
  stream.copy(y, result);
  expect(result == std::vector(1000, 7.0F), "y is 3 x + y");

  set_process_option<Cpu>(ProcessOption::debug_kernel, true);
  const auto clear = [](cpu::Block block, std::span<float> out) {
    std::fill_n(&out[64 * block.index], 64, 0.0F);
  };
  cpu::launch(stream, "clear", 16, clear, writing("y", y));
  std::string report;
  try {
    stream.synchronize();
  } catch (const AsyncError& error) {
    report = error.what();
  }
  fmt::print("{}\n", report);
  expect(report.find("past the end of y") != std::string::npos, "16 blocks of 64 overrun 1000 elements");
}
