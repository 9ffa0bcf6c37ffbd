#pragma once

#include <cannpp/cpu/profiler.hpp>
#include <cannpp/dump.hpp>

#include <cstddef>
#include <string_view>

#include "../table.hpp"

namespace cannpp::bench {

inline void time_observe(const Device<Cpu>& device) {
  heading("Profiler and dump", "ns");
  const auto time = [](std::string_view what, const auto& call) { row(what, 1e3 * microseconds(call)); };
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

  time("softmax [1,64], unobserved", tiny);
  time("softmax [1024,1024], unobserved", large);
  time("range, with no profiler", range);
  {
    const Profiler profiler{device};
    time("softmax [1,64], profiled", tiny);
    time("softmax [1024,1024], profiled", large);
    time("range, profiled", range);
  }
  const Dump dump{device, [](const DumpedTensor&) {}};
  time("softmax [1,64], dumped to a callback", tiny);
  time("softmax [1024,1024], dumped to a callback", large);
}

}  // namespace cannpp::bench
