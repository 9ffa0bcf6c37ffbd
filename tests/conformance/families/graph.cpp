// Capture, replay, update and explicit building.

#include "conformance/suite.hpp"

#include BACKEND_HEADER(graph)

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

namespace {

constexpr std::size_t count = 16;

/// Work whose result tells which calls have run, and how often: it multiplies by small primes.
template <Backend B>
struct Bench : Rig<B> {
  using Buffer = DeviceBuffer<float, B>;
  using Factor = TensorView<const float, B>;

  Buffer number(float value) const { return this->filled(count, value); }

  void multiply(const Stream<B>& on, Buffer& product, const Factor& factor) {
    run<ComplexMul<float>>(on, {product, zeros, factor, zeros, product, imaginary(product)});
  }

  void multiply(Buffer& product, const Factor& factor) { multiply(this->stream, product, factor); }
  Buffer& imaginary(const Buffer& product) { return &product == &y ? y_imaginary : x_imaginary; }

  Graph<B> captured(const std::function<void()>& work) const {
    Capture capture{this->stream};
    work();
    return capture.end();
  }

  /// Whether the stream runs work, and can be captured again.
  bool usable(const Stream<B>& on) {
    on.fill(y, 1);
    Capture capture{on};
    multiply(on, y, two);
    capture.end().replay(on);
    on.synchronize();
    return this->holds_only(y, 2);
  }

  Buffer zeros = number(0), two = number(2), three = number(3), five = number(5);
  Buffer x = number(1), y = number(1), x_imaginary = number(0), y_imaginary = number(0);
};

struct Refusal {
  const char* text;
  std::function<void()> call;
};

void check_refused(std::initializer_list<Refusal> refusals) {
  for (const auto& [text, call] : refusals) CHECK_THAT(message_of(call), ContainsSubstring(text));
}

}  // namespace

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
    CHECK(found ==
          std::array{a < constant, a <= constant, a == constant, a != constant, a >= constant, a > constant});
  }
}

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
