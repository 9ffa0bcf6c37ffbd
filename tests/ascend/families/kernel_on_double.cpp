// What is particular to Ascend in kernels from binaries, and in one thread per device.

#include "conformance/suite.hpp"

#include <cannpp/ascend/kernel.hpp>
#include <cannpp/per_device.hpp>

#include "support/kernel_files.hpp"

namespace cannpp::test::kernel {

TEST_CASE("a device's thread has that device current for native calls", "[per_device]") {
  open_device<Ascend>(1);
  const auto current_device = [](DeviceWorker<Ascend>&) {
    std::int32_t id = -1;
    ascend::check(aclrtGetDevice(&id), "aclrtGetDevice");
    return id;
  };
  CHECK(for_each_device<Ascend>({.devices = {{1, 0}}}, current_device) == std::vector{1, 0});
}

#ifdef CANN_DOUBLE_PACKAGES

TEST_CASE("a kernel's blocks are counted in its own kind of core", "[kernel]") {
  const Rig<Ascend> rig;
  const KernelBinary binary{rig.device, binary_path()};
  const auto on_cubes = binary.function("on_cubes");
  const auto on_both = binary.function("on_both");
  const ResLimitScope few_vectors{rig.stream, {.vector_cores = 6}};
  CHECK(on_cubes.blocks_for(rig.stream) == 24);
  CHECK(on_both.blocks_for(rig.stream) == 3);
  CHECK_NOTHROW(on_cubes.launch(rig.stream, {65535}));
  CHECK_THROWS_AS(on_cubes.launch(rig.stream, {65536}), Error);
  CHECK_THROWS_AS(on_both.launch(rig.stream, {4}), Error);

  const ResLimitScope few_cubes{rig.stream, {.cube_cores = 2}};
  CHECK(on_both.blocks_for(rig.stream) == 2);
  CHECK_THROWS_AS(on_cubes.launch(rig.stream, {3}), Error);
}

TEST_CASE("a failure at any call of loading and launching is reported, and unloads the binary", "[kernel]") {
  const LeakCheck leak_check;
  const ReportedErrors reported;
  const Rig<Ascend> rig;
  auto y = rig.filled(4, 0);
  const auto load_and_launch = [&] {
    mix_of(KernelBinary{rig.device, binary_path()})
        .launch(rig.stream, {1}, 0, 1, 4, reading("x", y), updating("y", y));
  };
  for (const char* function : {"aclrtBinaryLoadFromFile", "aclrtBinaryGetFunction",
                               "aclrtGetFunctionAttribute", "aclrtKernelArgsInit", "aclrtKernelArgsAppend",
                               "aclrtKernelArgsFinalize", "aclrtLaunchKernelWithConfig"}) {
    cann_double::fail_call(function, ACL_ERROR_RT_PARAM_INVALID);
    CHECK_THAT(message_of(load_and_launch), ContainsSubstring(function) && ContainsSubstring("107000"));
    CHECK_FALSE(is_mapped(binary_path()));
  }
  cann_double::fail_call("aclrtBinaryUnLoad", ACL_ERROR_RT_PARAM_INVALID);
  load_and_launch();
  CHECK(rig.holds_only(y, 1));
  CHECK(ReportedErrors::take().size() == 1);
}

TEST_CASE("the double notices a binary that is unloaded under its work", "[kernel]") {
  const Rig<Ascend> rig;
  const auto misuses = cann_double::misuses_of([&] {
    const Gate gate{rig.stream};
    rig.stream.submit_native({}, {}, [](aclrtStream stream) {
      const KernelModule<Ascend> binary{binary_path()};
      aclrtFuncHandle function = binary.find("on_cubes", {}).native();
      aclrtArgsHandle arguments = nullptr;
      aclrtKernelArgsInit(function, &arguments);
      aclrtKernelArgsFinalize(arguments);
      aclrtLaunchKernelWithConfig(function, 1, stream, nullptr, arguments, nullptr);
    });
    gate.open();
    CHECK_THROWS_AS(rig.stream.synchronize(), Error);
  });
  REQUIRE(misuses.size() == 1);
  CHECK_THAT(misuses[0], ContainsSubstring("a binary used after its release"));
}

#endif

}  // namespace cannpp::test::kernel
