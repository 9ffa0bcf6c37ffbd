// What a recording refuses, and what it leaves behind when it goes wrong.

#include "graph_bench.hpp"

#include <cstdint>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

namespace cannpp::test::graph {

TEMPLATE_LIST_TEST_CASE("what has no meaning under capture is refused, and the capture goes on", "[graph]",
                        Backends) {
  Bench<TestType> bench;
  auto& stream = bench.stream;
  const Stream other{bench.device};
  const Event outside{bench.device};
  const Event inside{bench.device};
  stream.record(outside);
  const auto earlier = bench.captured([] {});
  std::vector<float> host(count);

  Capture capture{stream};
  Capture second{other};
  stream.record(inside);
  check_refused({
      {"Stream::synchronize: the stream is being captured", [&] { stream.synchronize(); }},
      {"Stream::ready: the stream is being captured", [&] { std::ignore = stream.ready(); }},
      {"Stream::copy: the stream is being captured", [&] { stream.copy(host, bench.x); }},
      {"Stream::copy: the stream is being captured", [&] { stream.copy(bench.zeros, bench.x); }},
      {"Event::synchronize: the event was last recorded in a capture", [&] { inside.synchronize(); }},
      {"recorded in a capture", [&] { std::ignore = inside.ready(); }},
      {"recorded in a capture", [&] { std::ignore = elapsed(outside, inside); }},
      {"recorded outside", [&] { stream.wait(outside); }},
      {"another capture", [&] { other.wait(inside); }},
      {"another capture", [&] { const Capture again{stream}; }},
      {"a capture that is still open", [&] { other.record(inside); }},
      {"do not nest", [&] { earlier.replay(stream); }},
      {"not part of this capture", [&] { std::ignore = capture.task(other, [] {}); }},
  });
  const GraphTask task = capture.task(stream, [&] {
    bench.multiply(bench.x, bench.two);
    check_refused({
        {"not a copy or fill", [&] { stream.fill(bench.x, 0); }},
        {"not a host function", [&] { stream.launch_host([] {}); }},
        {"not an event", [&] { stream.record(outside); }},
        {"not another task", [&] { std::ignore = capture.task(stream, [] {}); }},
        {"inside a task", [&] { std::ignore = capture.end(); }},
    });
  });
  std::ignore = second.end();
  Graph graph = capture.end();
  graph.replay(stream);
  CHECK(bench.holds_only(bench.x, 2));

  const Graph moved = std::move(graph);
  check_refused({
      {"has ended", [&] { std::ignore = capture.end(); }},
      {"a capture that has ended", [&] { other.wait(inside); }},
      {"moved from", [&] { graph.update(stream, task, [] {}); }},  // NOLINT(bugprone-use-after-move)
  });
  stream.record(inside);
  inside.synchronize();

  const Device peer = open_device<TestType>(1);
  DeviceBuffer<float, TestType> there{peer, count};
  check_refused({
      {"the graph is on device 0", [&] { moved.replay(Stream{peer}); }},
      {"keeps to device 0", [&] { bench.captured([&] { stream.copy_async(bench.x, there); }); }},
  });
}

TEMPLATE_LIST_TEST_CASE("a recording that goes wrong leaves its streams usable", "[graph]", Backends) {
  Bench<TestType> bench;
  auto& stream = bench.stream;
  const ReportedErrors reported;
  const Stream side{bench.device};
  const Event event{bench.device};
  DeviceBuffer<std::int32_t, TestType> values{bench.device, 2};
  const HostBuffer<std::int32_t, TestType> on_host{bench.device, 1};
  const auto fail = [&] {
    bench.multiply(bench.x, bench.two);
    refuse("user's own");
  };
  const auto forked = [&](const std::function<void()>& rest) {
    bench.captured([&] {
      stream.record(event);
      side.wait(event);
      side.fill(bench.x, 9);
      rest();
    });
  };
  const auto built = [&](const std::function<void(GraphBuilder<TestType>&)>& work) {
    GraphBuilder builder{stream};
    work(builder);
    std::ignore = builder.end();
  };
  const auto branch = [&](const auto& value, const std::function<void()>& then) {
    built([&](auto& builder) { builder.branch(value, Comparison::equal, 0, then); });
  };
  const std::vector<Refusal> mishaps{
      {"1 of the capture's streams did not rejoin", [&] { forked([] {}); }},
      {"did not rejoin",
       [&] { forked([&] { side.record(event), stream.wait(event), side.fill(bench.x, 8); }); }},
      {"user's own", [&] { forked(fail); }},
      {"user's own", [&] { std::ignore = Capture{stream}.task(stream, fail); }},
      {"holds no work", [&] { std::ignore = Capture{stream}.task(stream, [] {}); }},
      {"user's own", [&] { branch(values.view({1}), fail); }},
      {"one element, but has shape", [&] { branch(values, {}); }},
      {"in device memory", [&] { branch(on_host, {}); }},
      {"not of a GraphBuilder", [&] { built([&](auto&) { stream.record(event); }); }},
      {"not of a GraphBuilder", [&] { built([&](auto&) { stream.launch_host([] {}); }); }},
      {"unfinished",
       [&] { built([&](auto& builder) { message_of([&] { builder.parallel([] {}, fail); }); }); }},
  };
  for (const Refusal& mishap : mishaps) {
    check_refused({mishap});
    CHECK((bench.usable(stream) && bench.usable(side) && bench.holds_only(bench.x, 1)));
  }
  CHECK(ReportedErrors::take().empty());
}

}  // namespace cannpp::test::graph
