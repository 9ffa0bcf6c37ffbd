// The Checker's reports, and the cases that random programs do not reach.

#include "conformance/suite.hpp"
#include "support/hazards.hpp"

#include BACKEND_HEADER(pinning)

#include <atomic>
#include <chrono>
#include <complex>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <tuple>
#include <utility>
#include <vector>

namespace cannpp::test::checker {

TEMPLATE_LIST_TEST_CASE("a race is refused with both uses, the buffer and the fix", "[checker]", Backends) {
  using B = TestType;
  const CheckedRig<B> rig;
  const Stream late{rig.device};
  DeviceBuffer<float, B> x{rig.device, 16};
  auto out = rig.zeros(8);
  const auto first = x.view({4}, 2);
  rig.a.fill(x.view({8}, 4), 1);
  const auto multiply = [&] {
    run<ComplexMul<float>>(late, {first, first, first, first, out.view({4}), out.view({4}, 4)});
  };
  expect_hazard({"ComplexMul: race on bytes [16, 24) of the DeviceBuffer allocated at " + here(-7),
                 "Stream::fill at " + here(-5) + " writes dst, bytes [16, 48), on stream 1",
                 "ComplexMul at " + here(-4) + " reads ur, bytes [8, 24), on stream 3 (made at " + here(-10),
                 "record an event on stream 1 after " + here(-7) + ", and make stream 3 wait for it"},
                multiply);

  order(rig.a, late);
  expect_hazard({"nothing wrote bytes [8, 16) of the DeviceBuffer", "reads ur"}, multiply);
  std::vector<float> result(8, 5);
  late.copy(out, result);
  CHECK(result == std::vector<float>(8));
}

TEMPLATE_LIST_TEST_CASE("only a wait that succeeded orders work", "[checker]", Backends) {
  using namespace std::chrono_literals;
  CheckedRig<TestType> rig;
  const Event event{rig.device};
  const auto write = [&] { declare_write(rig.b, rig.x); };
  const Gate gate{rig.a};
  declare_write(rig.a, rig.x);
  rig.a.record(event);
  CHECK_FALSE((event.ready() || rig.a.ready()));
  CHECK_THROWS_AS(rig.a.synchronize(1ms), TimedOut);
  CHECK_THROWS_AS(event.synchronize(1ms), TimedOut);
  CHECK_THROWS_AS(rig.device.synchronize(1ms), TimedOut);
  expect_race(write);

  // The work has ended and the library has seen it, but no call has told the program so.
  gate.open();
  Gate{rig.a}.wait_until_reached();
  rig.device.trim_memory();
  expect_race(write);

  rig.a.launch_host([] { throw std::runtime_error{"late"}; });
  CHECK_THROWS_AS(rig.a.synchronize(), AsyncError);
  write();
}

TEMPLATE_LIST_TEST_CASE("a stream is one stream through all its handles", "[checker]", Backends) {
  using B = TestType;
  CheckedRig<B> rig;
  declare_write(Stream<B>::borrow(rig.device, rig.a.native()), rig.x);
  declare_write(rig.a, rig.x);
  expect_race([&] { declare_write(rig.b, rig.x); });
  rig.a.synchronize();

  declare_write(Stream<B>::borrow(rig.device, rig.b.native()), rig.x);  // Its end waits for nothing.
  expect_race([&] { declare_write(rig.a, rig.x); });
}

TEMPLATE_LIST_TEST_CASE("interleaved slices race only where they share a byte", "[checker]", Backends) {
  using B = TestType;
  const CheckedRig<B> rig;
  DeviceBuffer<float, B> packed{rig.device, 3000};
  const auto every = [&](int step, std::size_t offset) { return packed.strided_view({100}, {step}, offset); };
  declare_write(rig.a, every(6, 0));
  declare_write(rig.b, every(4, 1));
  declare_write(rig.b, packed.view({5}, 1));
  expect_hazard({"race on bytes [24, 28)", "shape [100] with strides [6] within bytes [0, 2380)"},
                [&] { declare_read(rig.b, every(4, 2)); });
  declare_read(rig.a, every(12, 6).slice(0, 0, 50));
  expect_hazard({"nothing wrote bytes [2400, 2404)"}, [&] { declare_read(rig.a, every(12, 0)); });
}

TEMPLATE_LIST_TEST_CASE("two runs cannot share a workspace", "[checker]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  const Stream other{rig.device};
  KnownGradient<B> one{rig};
  KnownGradient<B> two{rig};
  const Checker checker{rig.device};
  const auto first = get_workspace_size<FusedSoftmaxGrad<float>>(rig.stream, one.args());
  const auto second = get_workspace_size<FusedSoftmaxGrad<float>>(other, two.args());
  first.executor.execute(rig.stream);
  second.executor.execute(other);
  if (first.workspace_size == 0) SKIP("the operator needs no workspace here");

  DeviceBuffer<std::byte, B> workspace{rig.device, first.workspace_size};
  first.executor.execute(rig.stream, workspace);
  expect_hazard({"race on", "writes workspace"}, [&] { second.executor.execute(other, workspace); });
}

TEMPLATE_LIST_TEST_CASE("the host may not touch a HostBuffer during a copy", "[checker]", Backends) {
  using B = TestType;
  CheckedRig<B> rig;
  HostBuffer<float, B> host{rig.device, 8};
  const auto& constant = host;
  expect_hazard({"nothing wrote bytes [0, 32) of the HostBuffer"},
                [&] { rig.a.copy_async(host, rig.x.view({8})); });
  for (float& element : host.slice(0, 4)) element = 1;

  rig.a.copy_async(host.slice(0, 4), rig.x.view({4}));
  rig.b.copy_async(rig.x.view({2}, 8), host.slice(6, 2));
  host[4] = constant[3];
  expect_hazard(
      {"operator[] at " + here(1) + " may write an element, bytes [12, 16), on the host", "as_const"},
      [&] { host[3] = 2; });
  expect_hazard({"synchronize stream 2 first"}, [&] { std::ignore = constant[7]; });
  expect_race([&] { std::ignore = constant.begin(); });
  expect_race([&] { std::ignore = host.slice(2, 3).data(); });

  // A plain range is the same memory.
  const std::span plain{static_cast<float*>(host.native()), 2};
  expect_race([&] { rig.b.copy(rig.x.view({2}, 20), plain); });
  rig.b.copy(plain, rig.x.view({2}, 20));
  CHECK(host[7] == 0);
}

TEMPLATE_LIST_TEST_CASE("a native call may take pointers to the pinned memory that it declares", "[checker]",
                        Backends) {
  using B = TestType;
  CheckedRig<B> rig;
  HostBuffer<float, B> host{rig.device, 8};
  HostBuffer<float, B> undeclared{rig.device, 8};
  rig.a.submit_native({}, {host}, [&](auto) { host[0] = 1; });
  rig.a.fill(undeclared, 1);
  rig.a.submit_native({host}, {rig.x}, [&](auto) {
    CHECK(host.data() == host.native());
    expect_race([&] { host[0] = 2; });
    expect_race([&] { std::ignore = undeclared.data(); });
    expect_race([&] { on_new_thread([&] { std::ignore = host.data(); }); });
  });
  expect_race([&] { std::ignore = host.data(); });
}

TEMPLATE_LIST_TEST_CASE("the end of a PinScope waits for its own work only", "[checker]", Backends) {
  CheckedRig<TestType> rig;
  std::vector<float> host(8);
  {
    const PinScope pinned{rig.device, host};
    rig.a.copy_async(rig.x.view({8}), pinned);
    declare_write(rig.a, rig.x.view({1}, 8));
    expect_race([&] { std::ignore = pinned.slice(0, 8)[0]; });
    expect_race([&] { rig.b.copy(host, rig.x.view({8}, 16)); });
  }
  expect_race([&] { declare_write(rig.b, rig.x.view({9})); });
  rig.b.copy(host, rig.x.view({8}));
}

TEMPLATE_LIST_TEST_CASE("a host function may fill and read a HostBuffer", "[checker]", Backends) {
  using B = TestType;
  CheckedRig<B> rig;
  HostBuffer<float, B> host{rig.device, 1};
  float seen = 0;
  const Gate gate{rig.a};
  rig.a.launch_host([&] { host[0] = 3; });
  rig.a.copy_async(host, rig.x.view({1}));
  rig.a.fill(host, 4);
  rig.a.launch_host([&] { seen = host[0]; });
  rig.a.fill(host, 5);
  gate.open();
  rig.a.synchronize();
  CHECK(seen == 4);
}

TEMPLATE_LIST_TEST_CASE("memory counts as written if others may have written it", "[checker]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  const Stream other{rig.device};
  DeviceBuffer<float, B> older{rig.device, 4};
  std::optional<Checker<B>> checker{std::in_place, rig.device};
  declare_read(rig.stream, older);
  expect_hazard({"allocated at " + here(-3)}, [&] { declare_write(other, older); });
  older = {rig.device, 4};  // Neither this block nor the last has a past.
  rig.stream.synchronize();

  // To plan is not to hand out a pointer.
  const auto plan = get_workspace_size<FusedBiasSoftmax<float>>(other, {.x = older, .y = older});
  expect_hazard({"nothing wrote"}, [&] { plan.executor.execute(other); });
  other.submit_native({}, {}, [&](auto) { std::ignore = older.data(); });
  declare_read(other, older);

  const DeviceBuffer<float, B> unwritten{rig.device, 4};
  checker.reset();
  declare_read(other, unwritten);
  checker.emplace(rig.device);
  declare_read(other, unwritten);
}

TEMPLATE_LIST_TEST_CASE("borrowed memory is the same memory while its owner is", "[checker]", Backends) {
  using B = TestType;
  const Device<B> device = open_device<B>();
  DeviceBuffer<float, B> application{device, 4};
  const CheckedRig<B> rig;
  const auto lent = [&](const std::shared_ptr<int>& owner) {
    return TensorView<float, B>::borrow(device, application.data(), {4}, {1}, owner);
  };
  const auto owner = std::make_shared<int>();
  declare_write(rig.a, lent(owner));
  expect_hazard({"race on", "the application's memory"}, [&] { declare_read(rig.b, lent(owner)); });

  // As when an allocator hands an address out again, after the library has let the last owner go.
  const auto held = lent(std::make_shared<int>());
  declare_write(rig.b, held);
  expect_race([&] { declare_write(rig.a, application); });
}

TEMPLATE_LIST_TEST_CASE("a peer copy is checked from either side", "[checker]", Backends) {
  using B = TestType;
  const Device<B> far = open_device<B>(1);
  CheckedRig<B> rig;
  const Stream far_stream{far};
  DeviceBuffer<float, B> there{far, 64};
  DeviceBuffer<float, B> here{rig.device, 64};
  declare_read(far_stream, there);  // That device has no Checker.
  far_stream.fill(there, 1);
  expect_hazard({"an event cannot reach from device 1 to 0"}, [&] { rig.a.copy_async(there, here); });
  far_stream.copy_async(there, here);
  rig.device.synchronize();
  expect_race([&] { declare_read(rig.a, here); });
  far.synchronize();
  declare_read(rig.a, here);
  expect_race([&] { far_stream.copy_async(there, here); });

  const auto all = Checker<B>::on_every_device();
  expect_hazard({"nothing wrote"}, [&] { declare_read(far_stream, DeviceBuffer<float, B>{far, 1}); });
}

TEMPLATE_LIST_TEST_CASE("the newest Checker's handler hears, and lets the call go ahead", "[checker]",
                        Backends) {
  using B = TestType;
  CheckedRig<B> rig;
  std::vector<Hazard> heard;
  int calls = 0;
  const auto write = [&] { rig.b.submit_native({}, {rig.x}, [&](auto) { ++calls; }); };
  declare_read(rig.a, rig.x);
  {
    const Checker lenient{rig.device, [&](const Hazard& hazard) { heard.push_back(hazard); }};
    write();
  }
  expect_race(write);
  REQUIRE((calls == 1 && heard.size() == 1));
  CHECK(fmt::format("{}:{}", heard[0].where().file_name(), heard[0].where().line()) == here(-8));

  // Work that failed to be queued races with nothing.
  rig.device.synchronize();
  CHECK_THROWS_AS(rig.a.submit_native({}, {rig.x}, [](auto) { throw std::logic_error{"no"}; }),
                  std::logic_error);
  write();
}

TEMPLATE_LIST_TEST_CASE("the Checker covers all threads, and calls that overlap", "[checker]", Backends) {
  using B = TestType;
  CheckedRig<B> rig;
  rig.a.submit_native(
      {}, {rig.x}, [&](auto) { expect_race([&] { on_new_thread([&] { declare_read(rig.b, rig.x); }); }); });
  on_new_thread([&] { rig.a.synchronize(); });
  declare_read(rig.b, rig.x);
  rig.b.synchronize();

  constexpr std::size_t threads = 4;
  std::vector<Stream<B>> streams;
  while (streams.size() < threads) streams.emplace_back(rig.device);
  auto contested = rig.zeros(1);
  std::atomic<int> refused = 0;
  on_threads(threads, [&](std::size_t index) {
    const Stream side{rig.device};
    for (int round = 0; round < 20; ++round) {
      const Checker nested{rig.device};
      DeviceBuffer<float, B> own{rig.device, 4};
      side.fill(own, 1);
      order(side, streams[index]);
      streams[index].copy_async(own, rig.x.view({4}, 4 * index));
    }
    try {
      streams[index].fill(contested, 1);
    } catch (const Hazard&) {
      ++refused;
    }
  });
  CHECK(refused == threads - 1);
}

}  // namespace cannpp::test::checker
