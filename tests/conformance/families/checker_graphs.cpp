// The Checker with graphs.

#include "conformance/suite.hpp"
#include "support/hazards.hpp"

#include BACKEND_HEADER(graph)

#include <cstddef>
#include <cstdint>

namespace cannpp::test::checker_graphs {

TEMPLATE_LIST_TEST_CASE("captured work races with its other branches, and with nothing else", "[checker]",
                        Backends) {
  using B = TestType;
  CheckedRig<B> rig;
  const Stream outside{rig.device};
  const Event fork{rig.device};
  const Event join{rig.device};
  DeviceBuffer<float, B> y{rig.device, 64};
  outside.fill(rig.x, 1);

  Capture capture{rig.a};
  rig.a.fill(rig.x.view({32}), 2);
  rig.a.record(fork);
  rig.b.wait(fork);
  rig.a.fill(y.view({8}), 3);
  rig.b.copy_async(rig.x.view({8}), y.view({8}, 8));
  expect_hazard({"race on bytes [16, 32)", "make stream 2 wait"}, [&] { rig.b.fill(y.view({8}, 4), 4); });
  rig.b.record(join);
  rig.a.wait(join);
  rig.a.copy_async(y.view({16}), rig.x.view({16}));
  const Graph graph = capture.end();

  expect_hazard({"nothing wrote"}, [&] { declare_read(outside, y.view({1})); });
  expect_hazard({"Graph::replay: race on", "writes dst of Stream::fill at " + here(-12)},
                [&] { graph.replay(rig.a); });
  order(outside, rig.a);
  graph.replay(rig.a);
  graph.replay(rig.b);  // Replays take turns.
  declare_write(outside, rig.x.view({32}, 32));
  rig.a.synchronize();
  expect_hazard({"race on", "earlier: Graph::replay"}, [&] { declare_read(outside, y.view({1})); });
  order(rig.b, outside);
  declare_read(outside, y.view({16}));
}

TEMPLATE_LIST_TEST_CASE("a replay reads what its earlier steps wrote, also after an update", "[checker]",
                        Backends) {
  using B = TestType;
  CheckedRig<B> rig;
  DeviceBuffer<float, B> memory{rig.device, 64};
  const auto at = [&](std::size_t slot) { return memory.view({16}, 16 * slot); };
  const auto softmax = [&](std::size_t from, std::size_t to) {
    return [&, from, to] { run<FusedBiasSoftmax<float>>(rig.a, {.x = at(from), .y = at(to)}); };
  };

  Capture capture{rig.a};
  rig.a.fill(at(3), 0);
  const GraphTask task = capture.task(rig.a, softmax(2, 2));
  rig.a.copy_async(at(2), at(1));
  const Graph graph = capture.end();
  expect_hazard({"nothing wrote bytes [128, 192)", "x of FusedBiasSoftmax"}, [&] { graph.replay(rig.a); });
  graph.update(rig.a, task, softmax(1, 2));
  expect_hazard({"nothing wrote bytes [64, 128)"}, [&] { graph.replay(rig.a); });
  graph.update(rig.a, task, softmax(3, 2));
  graph.replay(rig.a);
}

TEMPLATE_LIST_TEST_CASE("the parallel parts of a built graph may not race", "[checker]", Backends) {
  using B = TestType;
  CheckedRig<B> rig;
  auto flag = rig.template zeros<std::int32_t>(1);
  const auto fill = [&](std::size_t offset) {
    return [&, offset] { rig.a.fill(rig.x.view({16}, offset), 1); };
  };

  GraphBuilder builder{rig.a};
  fill(8)();
  builder.parallel(fill(0), [&] {
    expect_hazard({"race on bytes [0, 64)", "GraphBuilder::parallel"}, fill(0));
    fill(16)();
  });
  builder.branch(flag, Comparison::equal, 0, fill(8), fill(8));
  const Graph graph = builder.end();
  graph.replay(rig.a);
  expect_race([&] { rig.b.fill(flag, 1); });
}

}  // namespace cannpp::test::checker_graphs
