#pragma once

#include <cannpp/cpu/profiler.hpp>
#include <cannpp/dump.hpp>

#include <cstddef>

#include "../table.hpp"

namespace cannpp::bench {

inline void time_observe(const Device<Cpu>& device) {
  heading("Profiler and dump", "ns");
  const Stream stream{device};
  DeviceBuffer<float, Cpu> buffer{device, std::size_t{1} << 20};
  stream.fill(buffer, 1);
  const auto softmax_of = [&](const Shape& shape) {
    return [&stream, x = buffer.view(shape)] {
      run<FusedBiasSoftmax<float>>(stream, {.x = x, .y = x});
      stream.synchronize();
    };
  };
  const auto tiny = softmax_of({1, 64});
  const auto large = softmax_of({1024, 1024});
  const auto range = [&] { const ProfileRange scope{stream, "range"}; };

  nanosecond_row("softmax [1,64], unobserved", tiny);
  nanosecond_row("softmax [1024,1024], unobserved", large);
  nanosecond_row("range, with no profiler", range);
  {
    const Profiler profiler{device};
    nanosecond_row("softmax [1,64], profiled", tiny);
    nanosecond_row("softmax [1024,1024], profiled", large);
    nanosecond_row("range, profiled", range);
  }
  const Dump dump{device, [](const DumpedTensor&) {}};
  nanosecond_row("softmax [1,64], dumped to a callback", tiny);
  nanosecond_row("softmax [1024,1024], dumped to a callback", large);
}

}  // namespace cannpp::bench
