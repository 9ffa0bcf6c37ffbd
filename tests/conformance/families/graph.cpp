// Capture, replay and update.

#include "graph_bench.hpp"

#include <cannpp/checker.hpp>

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

namespace cannpp::test::graph {

TEMPLATE_LIST_TEST_CASE("captured work runs at each replay and not before", "[graph]", Backends) {
  Bench<TestType> bench;
  HostBuffer<float, TestType> in{bench.device, count};
  HostBuffer<float, TestType> out{bench.device, count};
  std::vector<float> seen;
  const auto graph = bench.captured([&] {
    bench.stream.fill(bench.y, 7);
    bench.stream.copy_async(in, bench.x);
    for (int step = 0; step < 40; ++step) bench.multiply(bench.x, bench.two);
    bench.stream.copy_async(bench.x, out);
    bench.stream.launch_host([&seen, first = &out[0]] { seen.push_back(*first); });
  });
  CHECK((bench.holds_only(bench.x, 1) && bench.holds_only(bench.y, 1) && seen.empty()));
  for (const float input : {0x1p-40F, 0x3p-40F}) {
    std::ranges::fill(in, input);
    graph.replay(bench.stream);
    bench.stream.synchronize();
  }
  CHECK(seen == std::vector{1.0F, 3.0F});
  CHECK(bench.holds_only(bench.y, 7));
  CHECK(graph.native() != nullptr);

  bench.captured([] {}).replay(bench.stream);
  CHECK(bench.usable(bench.stream));
}

TEMPLATE_LIST_TEST_CASE("a capture follows events onto other streams", "[graph]", Backends) {
  Bench<TestType> bench;
  const Stream side{bench.device};
  const Stream further{bench.device};
  const Event event{bench.device};
  const auto order = [&](const Stream<TestType>& first, const Stream<TestType>& second) {
    first.record(event);
    second.wait(event);
  };
  const auto graph = bench.captured([&] {
    bench.stream.fill(bench.y, 1);
    order(bench.stream, side);
    bench.multiply(bench.x, bench.two);
    on_new_thread([&] { bench.multiply(side, bench.y, bench.three); });
    order(side, further);
    bench.multiply(further, bench.y, bench.five);
    order(further, bench.stream);
    bench.multiply(bench.x, bench.y);
  });
  for (int round = 0; round < 2; ++round) graph.replay(side);
  side.synchronize();
  CHECK(bench.holds_only(bench.x, 30 * 30));
}

TEMPLATE_LIST_TEST_CASE("replays of one graph take turns, whatever their streams and threads", "[graph]",
                        Backends) {
  Bench<TestType> bench;
  const auto graph = bench.captured([&] { bench.multiply(bench.x, bench.two); });
  const Stream other{bench.device};
  {
    const Gate gate{bench.stream};
    graph.replay(bench.stream);
    graph.replay(other);
    CHECK_FALSE(other.ready());
  }
  on_threads(3, [&](std::size_t) {
    const Stream own{bench.device};
    for (int round = 0; round < 6; ++round) graph.replay(own);
  });
  CHECK(bench.holds_only(bench.x, 1 << 20));
}

TEMPLATE_LIST_TEST_CASE("a graph owns its memory until its last replay has ended", "[graph]", Backends) {
  using Known = KnownGradient<TestType>;
  const OperatorRig<TestType> rig;
  const auto idle_bytes = [&] {
    rig.device.trim_memory();
    return rig.device.memory_stats().bytes_reserved();
  };
  std::array<HostBuffer<float, TestType>, 2> results{
      {{rig.device, 2 * Known::rows}, {rig.device, 2 * Known::rows}}};
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watched = token;
  std::optional<Graph<TestType>> graph;
  {
    Known pooled{rig};
    Known own{rig};
    auto [bytes, executor] = get_workspace_size<typename Known::Op>(rig.stream, own.args());
    DeviceBuffer<std::byte, TestType> workspace{rig.device, bytes};
    Capture capture{rig.stream};
    run<typename Known::Op>(rig.stream, pooled.args());
    executor.execute(rig.stream, workspace);
    rig.stream.copy_async(pooled.out, results[0]);
    rig.stream.copy_async(own.out, results[1]);
    rig.stream.launch_host([held = std::move(token)] { ++*held; });
    graph = capture.end();
  }
  const std::size_t owned = idle_bytes();
  CHECK(owned == rig.device.memory_stats().bytes_in_use);
  {
    const Gate gate{rig.stream};
    graph->replay(rig.stream);
    graph.reset();
    CHECK((idle_bytes() == owned && !watched.expired()));
  }
  rig.stream.synchronize();
  for (const auto& result : results) CHECK(std::ranges::equal(result, Known::expected()));
  CHECK((idle_bytes() == 0 && watched.expired()));
}

TEMPLATE_LIST_TEST_CASE("captured calls share a workspace only if one ends before the other begins",
                        "[graph]", Backends) {
  const Rig<TestType> rig;
  const auto workspace_of_call = [&](const std::function<void()>& meanwhile) {
    const CallSite site{"call", Where::current()};
    const auto& lease = *cannpp::detail::Internals::of(rig.stream);
    return lease.device->call(site, [&] {
      return cannpp::detail::submit<TestType>(lease, {WorkKind::op, site}, [&](Scratch& scratch) {
        void* const workspace = scratch.reserve(count);
        meanwhile();
        return workspace;
      });
    });
  };
  const Capture capture{rig.stream};
  void* const earlier = workspace_of_call([] {});
  void* inner = nullptr;
  void* const outer = workspace_of_call([&] { on_new_thread([&] { inner = workspace_of_call([] {}); }); });
  CHECK((outer == earlier && inner != outer));
}

TEMPLATE_LIST_TEST_CASE("a host function in a graph fails the stream that replays it", "[graph]", Backends) {
  Bench<TestType> bench;
  int calls = 0;
  const auto graph = bench.captured([&] {
    bench.stream.launch_host([&] {
      if (++calls == 2) throw std::runtime_error{"second call"};
    });
  });
  graph.replay(bench.stream);
  const Stream other{bench.device};
  graph.replay(other);
  CHECK_THAT(message_of<AsyncError>([&] { other.synchronize(); }), ContainsSubstring("second call"));
  bench.stream.synchronize();
  graph.replay(other);
  other.synchronize();
  CHECK(calls == 3);
}

TEMPLATE_LIST_TEST_CASE("an update changes later replays only, and lets go of the old memory", "[graph]",
                        Backends) {
  Bench<TestType> bench;
  auto& stream = bench.stream;
  const auto in_use = [&] { return bench.device.memory_stats().bytes_in_use; };
  constexpr std::size_t large = 1 << 14;
  std::optional seven{bench.filled(large, 7)};
  Capture capture{stream};
  bench.multiply(bench.x, bench.two);
  const GraphTask first = capture.task(stream, [&] { bench.multiply(bench.x, seven->view({count})); });
  const GraphTask second = capture.task(stream, [&] { bench.multiply(bench.y, bench.two); });
  const Graph graph = capture.end();
  seven.reset();
  const std::size_t before = in_use();
  const Stream updater{bench.device};
  {
    const Gate gate{stream};
    graph.replay(stream);
    graph.update(updater, first, [&] { bench.multiply(updater, bench.x, bench.three); });
    graph.replay(stream);
    CHECK(bench.device.memory_stats().bytes_pending >= large * sizeof(float));
  }
  CHECK(bench.holds_only(bench.x, 2 * 7 * 2 * 3));
  CHECK((in_use() < before && bench.device.memory_stats().bytes_pending == 0));

  const auto update = [&](
                          int calls, const std::function<void()>& then = [] {}) {
    graph.update(stream, second, [&] {
      for (int call = 0; call < calls; ++call) bench.multiply(bench.y, bench.five);
      then();
    });
  };
  check_refused({
      {"not one of this graph", [&] { graph.update(stream, GraphTask{}, [] {}); }},
      {"not one of this graph", [&] { bench.captured([] {}).update(stream, first, [] {}); }},
      {"makes 0 calls, but the task has 1", [&] { update(0); }},
      {"only operators and kernels", [&] { update(0, [&] { stream.fill(bench.y, 0); }); }},
      {"being updated", [&] { update(0, [&] { graph.replay(updater); }); }},
      {"being captured", [&] { update(0, [&] { stream.synchronize(); }); }},
  });
  graph.replay(stream);
  CHECK(bench.holds_only(bench.y, 8));
  check_refused({
      {"more calls than the task's 1", [&] { update(2); }},
      {"update it again", [&] { graph.replay(stream); }},
  });
  update(1);
  graph.replay(stream);
  CHECK(bench.holds_only(bench.y, 40));
}

TEMPLATE_LIST_TEST_CASE("the library's own waits and polls leave a capture alone", "[graph]", Backends) {
  Bench<TestType> bench;
  const ReportedErrors reported;
  std::optional<Stream<TestType>> stream{bench.device};
  constexpr std::size_t large = 1 << 18;
  std::optional<Gate> gate{*stream};
  stream->fill(DeviceBuffer<float, TestType>{bench.device, large}.view({large}), 1);

  Capture capture{*stream};
  bench.multiply(*stream, bench.x, bench.two);
  on_new_thread([&] { bench.device.trim_memory(); });
  CHECK(bench.device.memory_stats().bytes_pending == large * sizeof(float));
  bench.device.set_memory_limit(bench.device.memory_stats().bytes_reserved());
  CHECK_THROWS_AS(bench.device.synchronize(std::chrono::milliseconds{0}), TimedOut);
  gate.reset();
  on_new_thread([&] { const DeviceBuffer<float, TestType> reused{bench.device, large}; });
  bench.device.set_memory_limit(SIZE_MAX);
  bench.device.synchronize();
  stream.reset();
  capture.end().replay(bench.stream);
  CHECK(bench.holds_only(bench.x, 2));
  CHECK(ReportedErrors::take().empty());
}

TEMPLATE_LIST_TEST_CASE("captures begin and end while other threads wait and poll", "[graph]", Backends) {
  Bench<TestType> bench;
  std::atomic<bool> done = false;
  on_threads(2, [&](std::size_t index) {
    for (int round = 0; index == 0 && round < 20; ++round) {
      const std::shared_ptr<void> stop{nullptr,
                                       [&](void*) { done = std::uncaught_exceptions() > 0 || round == 19; }};
      bench.stream.fill(DeviceBuffer<float, TestType>{bench.device, count}.view({count}), 1);
      bench.captured([&] { bench.multiply(bench.x, bench.two); }).replay(bench.stream);
    }
    while (!done) {
      bench.device.trim_memory();
      bench.device.synchronize();
    }
  });
  CHECK(bench.holds_only(bench.x, 1 << 20));
}

TEMPLATE_LIST_TEST_CASE("the Checker sees races within a graph and with its replays", "[graph]", Backends) {
  const Checker checker{open_device<TestType>()};
  Bench<TestType> bench;
  const Stream other{bench.device};
  DeviceBuffer<float, TestType> fresh{bench.device, count};
  Capture capture{bench.stream};
  bench.stream.fill(fresh, 2);
  const GraphTask task = capture.task(bench.stream, [&] { bench.multiply(bench.x, fresh); });
  const Graph graph = capture.end();
  graph.replay(bench.stream);
  graph.replay(other);
  CHECK_THAT(message_of([&] { bench.stream.fill(bench.x, 0); }), ContainsSubstring("Graph::replay"));
  graph.update(other, task, [&] { bench.multiply(other, bench.x, bench.three); });
  graph.replay(bench.stream);
  CHECK(bench.holds_only(bench.x, 12));

  GraphBuilder builder{bench.stream};
  const auto write = [&] { bench.stream.fill(bench.x, 0); };
  CHECK_THAT(message_of([&] { builder.parallel(write, write); }),
             ContainsSubstring("GraphBuilder::parallel"));
}

}  // namespace cannpp::test::graph
