// Graphs that are built explicitly: branches and parallel parts.

#include "graph_bench.hpp"

#include <array>
#include <cstdint>
#include <utility>

namespace cannpp::test::graph {

TEMPLATE_LIST_TEST_CASE("a built graph branches on what the device holds at each replay", "[graph]",
                        Backends) {
  Bench<TestType> bench;
  auto& stream = bench.stream;
  DeviceBuffer<std::int32_t, TestType> source{bench.device, 1};
  DeviceBuffer<std::int32_t, TestType> value{bench.device, 1};
  auto large = bench.filled(1 << 15, 0);  // More than Cpu runs as a tiny job.
  GraphBuilder builder{stream};
  stream.copy_async(source, value);
  stream.fill(large, 0);
  stream.fill(bench.x, 1);
  builder.branch(
      value, Comparison::greater, 0,
      [&] {
        builder.parallel([&] { bench.multiply(bench.x, bench.three); },
                         [&] {
                           stream.fill(bench.y, 1);
                           stream.fill(large, 1);
                           builder.branch(value, Comparison::equal, 2,
                                          [&] { bench.multiply(bench.y, bench.five); });
                         });
        bench.multiply(bench.x, bench.y);
      },
      [&] { builder.branch(value, Comparison::equal, -1, [&] { stream.fill(bench.x, 11); }); });
  stream.submit_native({}, {}, [&](auto native) {
    bench.multiply(Stream<TestType>::borrow(bench.device, native), bench.x, bench.two);
  });
  const Graph graph = builder.end();
  for (const auto& [input, product] : {std::pair{2, 30.0F}, {1, 6}, {-1, 22}, {2, 30}, {2, 30}, {0, 2}}) {
    stream.fill(source, input);
    graph.replay(stream);
    CHECK((bench.holds_only(bench.x, product) && bench.holds_only(large, input > 0 ? 1 : 0)));
  }
}

TEMPLATE_LIST_TEST_CASE("each comparison holds as it does in C++, on all 64 bits", "[graph]", Backends) {
  using enum Comparison;
  const Rig<TestType> rig;
  constexpr std::int64_t constant = std::int64_t{1} << 32;
  DeviceBuffer<std::int64_t, TestType> value{rig.device, 1};
  DeviceBuffer<bool, TestType> held{rig.device, 6};
  GraphBuilder builder{rig.stream};
  for (std::size_t at = 0;
       const auto comparison : {less, less_equal, equal, not_equal, greater_equal, greater}) {
    const auto flag = held.view({1}, at++);
    builder.branch(
        value, comparison, constant, [&] { rig.stream.fill(flag, true); },
        [&] { rig.stream.fill(flag, false); });
  }
  const Graph graph = builder.end();
  for (const std::int64_t a : {-constant, constant - 1, constant, 2 * constant}) {
    rig.stream.fill(value, a);
    graph.replay(rig.stream);
    std::array<bool, 6> found{};
    rig.stream.copy(held, found);
    CHECK(found == std::array{(a < constant), a <= constant, a == constant, a != constant, a >= constant,
                              (a > constant)});
  }
}

}  // namespace cannpp::test::graph
