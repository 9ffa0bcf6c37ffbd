// The Checker with the user's kernels, and beside the other observers.

#include "conformance/suite.hpp"
#include "support/hazards.hpp"

#include <cannpp/cpu/kernel.hpp>
#include <cannpp/cpu/profiler.hpp>
#include <cannpp/dump.hpp>

namespace cannpp::test::checker_company {

TEST_CASE("a kernel's declared arguments are checked", "[checker]") {
  CheckedRig<Cpu> rig;
  DeviceBuffer<float, Cpu> y{rig.device, 64};
  const auto launch = [](const Stream<Cpu>& stream, const auto& argument) {
    cpu::launch(stream, "scale", 1, [](auto /*block*/, auto /*elements*/) {}, argument);
  };
  expect_hazard({"scale: nothing wrote", "reads y"}, [&] { launch(rig.a, updating("y", y)); });
  launch(rig.a, writing("y", y));
  expect_hazard({"scale: race on", "writes y", "reads input"}, [&] { launch(rig.b, reading("input", y)); });
  launch(rig.a, reading("x", rig.x));
  launch(rig.b, reading("x", rig.x));
  expect_race([&] { launch(rig.b, updating("x", rig.x)); });
}

TEST_CASE("what a Profiler and a Dump do orders nothing and writes nothing", "[checker]") {
  CheckedRig<Cpu> rig;
  DeviceBuffer<float, Cpu> y{rig.device, 128};
  int dumped = 0;
  {
    const Profiler profiler{rig.device};
    const Dump dump{rig.device, [&](const DumpedTensor&) { ++dumped; }};
    run<FusedBiasSoftmax<float>>(rig.a, {.x = rig.x, .y = y.view({64})});
    expect_race([&] { run<FusedBiasSoftmax<float>>(rig.b, {.x = rig.x, .y = y.view({64})}); });
  }
  CHECK(dumped == 2);
  expect_race([&] { declare_read(rig.b, y.view({1})); });
  expect_hazard({"nothing wrote"}, [&] { declare_read(rig.a, y); });
}

}  // namespace cannpp::test::checker_company
