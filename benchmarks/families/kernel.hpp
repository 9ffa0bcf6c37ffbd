#pragma once

#include "../table.hpp"

#include <cannpp/cpu/kernel.hpp>

#include <cstddef>
#include <span>

namespace cannpp::bench {

inline void time_kernel(const Device<Cpu>& device) {
  const Stream stream{device};
  constexpr std::size_t count = 1 << 20;
  DeviceBuffer<float, Cpu> x{device, count};
  DeviceBuffer<float, Cpu> y{device, count};
  stream.fill(x, 1.0F);
  stream.fill(y, 0.0F);
  const auto add = [](cpu::Block block, std::span<const float> in, std::span<float> out) {
    const auto [begin, end] = block.range(out.size());
    for (std::size_t i = begin; i < end; ++i) out[i] += in[i];
  };
  const auto launches = [&](int repeats, std::size_t elements, std::size_t blocks) {
    const auto in = x.view({elements});
    const auto out = y.view({elements});
    const double time = microseconds([&] {
      for (int call = 0; call < repeats; ++call) {
        cpu::launch(stream, "add", blocks, add, reading("x", in), updating("y", out));
      }
      stream.synchronize();
    });
    return time / repeats;
  };

  heading("The user's kernels", "µs");
  row("Launch of one small block, and synchronise", launches(1, 16, 1));
  row("The same per launch, 100 to a synchronise", launches(100, 16, 1));
  row("y += x on 2^20 floats in 64 blocks", launches(1, count, 64));
  {
    const ResLimitScope limit{stream, {.vector_cores = 1}};
    row("The same under a limit of one core", launches(1, count, 64));
  }
  set_process_option<Cpu>(ProcessOption::debug_kernel, true);
  row("The same with the debug-kernel option", launches(1, count, 64));
  set_process_option<Cpu>(ProcessOption::debug_kernel, false);
}

}  // namespace cannpp::bench
