#pragma once

#include <cannpp/cpu/graph.hpp>

#include <cstddef>
#include <cstdint>
#include <tuple>

#include "../table.hpp"

namespace cannpp::bench {

inline void time_graph(const Device<Cpu>& device) {
  heading("Graphs of 100 complex products of 64 elements", "µs");
  constexpr std::size_t count = 64;
  const Stream stream{device};
  DeviceBuffer<float, Cpu> planes{device, 6 * count};
  stream.fill(planes, 1.0F);
  const auto plane = [&](std::size_t index) { return planes.view({count}, index * count); };
  const ArgsOf<ComplexMul<float>, Cpu> args{plane(0), plane(1), plane(2), plane(3), plane(4), plane(5)};
  const auto multiply = [&] { run<ComplexMul<float>>(stream, args); };
  const auto multiply_often = [&](int times) {
    for (int step = 0; step < times; ++step) multiply();
  };
  const auto time = [&](const auto& call) {
    return microseconds([&] {
      call();
      stream.synchronize();
    });
  };

  GraphTask task;
  const auto capture_all = [&] {
    Capture capture{stream};
    multiply_often(99);
    task = capture.task(stream, multiply);
    return capture.end();
  };
  row("capture", time([&] { std::ignore = capture_all(); }));

  const Graph graph = capture_all();
  const double one_by_one = time([&] { multiply_often(100); });
  const double replayed = time([&] { graph.replay(stream); });
  row("100 calls of `run`", one_by_one);
  row("`replay`", replayed);
  row("how many times as fast `replay` is", one_by_one / replayed);
  row("`update` of one task", time([&] { graph.update(stream, task, multiply); }));

  DeviceBuffer<std::int32_t, Cpu> flag{device, 1};
  stream.fill(flag, 1);
  GraphBuilder builder{stream};
  builder.branch(flag, Comparison::equal, 1, [&] { multiply_often(100); }, [&] { multiply_often(100); });
  const Graph branching = builder.end();
  row("`replay` with a branch between two such lists", time([&] { branching.replay(stream); }));
}

}  // namespace cannpp::bench
