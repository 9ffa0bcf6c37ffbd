// Graphs when CANN fails, and what the double refuses of models.
#ifdef CANN_DOUBLE_PACKAGES

#include <cannpp/ascend/graph.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "npu.hpp"

namespace cannpp::test::ascend_graph {

namespace {

/// Goes through every kind of graph, and returns the product: 2 * 3 * 2.
float capture_update_and_build() {
  const Rig<Ascend> rig;
  const Stream side{rig.device};
  const Event event{rig.device};
  auto x = rig.filled(8, 1);
  auto zeros = rig.filled(8, 0);
  auto imaginary = rig.filled(8, 0);
  auto factor = rig.filled(8, 2);
  const auto flag = rig.upload<std::int32_t>({1});
  const auto multiply = [&](const DeviceBuffer<float, Ascend>& by) {
    run<ComplexMul<float>>(rig.stream, {x, zeros, by, zeros, x, imaginary});
  };

  Capture capture{rig.stream};
  rig.stream.record(event);
  side.wait(event);
  side.launch_host([] {});
  side.record(event);
  const GraphTask task = capture.task(rig.stream, [&] { multiply(factor); });
  rig.stream.wait(event);
  const Graph graph = capture.end();
  graph.replay(rig.stream);
  const auto three = rig.filled(8, 3);
  graph.update(rig.stream, task, [&] { multiply(three); });
  graph.replay(rig.stream);

  GraphBuilder builder{rig.stream};
  builder.branch(flag, Comparison::equal, 1, [&] { builder.parallel({}, [&] { multiply(factor); }); });
  builder.end().replay(rig.stream);
  return rig.download(x)[0];
}

}  // namespace

TEST_CASE("whichever of CANN's graph calls fails, it is reported and nothing leaks", "[graph]") {
  const InstalledPackage package{""};
  const ReportedErrors reported;
  REQUIRE(capture_update_and_build() == 12);
  for (const char* call :
       {"aclmdlRICaptureBegin", "aclmdlRICaptureEnd", "aclmdlRICaptureTaskGrpBegin",
        "aclmdlRICaptureTaskGrpEnd", "aclmdlRICaptureTaskUpdateBegin", "aclmdlRICaptureTaskUpdateEnd",
        "aclmdlRIBuildBegin", "aclrtCreateStreamWithConfig", "aclmdlRIBindStream", "aclrtSwitchStream",
        "aclrtActiveStream", "aclrtCreateEventWithFlag", "aclrtResetEvent", "aclmdlRIEndTask",
        "aclmdlRIBuildEnd", "aclmdlRIExecuteAsync", "aclrtStreamWaitEvent", "aclrtLaunchHostFunc"}) {
    const LeakCheck leak_check;
    cann_double::fail_call(call, ACL_ERROR_RT_PARAM_INVALID);
    CHECK_THAT(message_of(capture_update_and_build), ContainsSubstring(call));
    CHECK(ReportedErrors::take().empty());
  }
}

TEST_CASE("a kernel's fault in a replay reaches the stream that replays it", "[graph]") {
  const Npu npu;
  const auto x = npu.blank({4});
  Capture capture{npu.stream};
  cann_double::fault_next_kernel(ACL_ERROR_RT_AICORE_EXCEPTION, "fault");
  run<FusedBiasSoftmax<float>>(npu.stream, {.x = x, .y = x});
  const Graph graph = capture.end();
  const Stream other{npu.device};
  graph.replay(other);
  CHECK(thrown_by<AsyncError>([&] { other.synchronize(); }).code() == ACL_ERROR_RT_AICORE_EXCEPTION);
  npu.stream.synchronize();
}

TEST_CASE("a fault before a capture is not lost with a stream that dies during it", "[graph]") {
  const Npu npu;
  const ReportedErrors reported;
  const auto x = npu.blank({4});
  std::optional<Stream<Ascend>> stream{npu.device};
  cann_double::fault_next_kernel(ACL_ERROR_RT_AICORE_EXCEPTION, "early fault");
  run<FusedBiasSoftmax<float>>(*stream, {.x = x, .y = x});
  Capture capture{*stream};
  stream.reset();
  std::ignore = capture.end();
  CHECK_THAT(ReportedErrors::take().at(0), ContainsSubstring("early fault"));
}

TEST_CASE("a fill in a built graph obeys the limit that its stream has at that moment", "[graph]") {
  const Npu npu;
  const auto x = npu.blank({4});
  npu.stream.set_res_limit({.vector_cores = 3});
  cann_double::take_launches();
  GraphBuilder builder{npu.stream};
  const auto fill_under = [&](std::uint32_t cores) {
    const ResLimitScope limit{npu.stream, {.vector_cores = cores}};
    npu.stream.fill(x, 1);
  };
  builder.parallel([&] { fill_under(1); }, [&] { fill_under(2); });
  npu.stream.fill(x, 1);
  std::vector<std::uint32_t> cores;
  for (const auto& launch : cann_double::take_launches()) cores.push_back(launch.vector_cores);
  CHECK(cores == std::vector<std::uint32_t>{1, 2, 3});
}

TEST_CASE("a thread that takes up a limit inside a builder uses none of the graph's streams", "[graph]") {
  const Npu npu;
  npu.stream.set_res_limit({.vector_cores = 3});
  {
    const GraphBuilder builder{npu.stream};
    npu.stream.use_res_limit();
  }
  CHECK(npu.device.thread_res_limit().vector_cores == 3);
  npu.stream.unuse_res_limit();
  CHECK(npu.device.thread_res_limit().vector_cores > 3);
}

TEST_CASE("the double refuses of a capture what CANN does", "[graph]") {
  const Npu npu;
  const Stream side{npu.device};
  const Event outside{npu.device};
  const Event inside{npu.device};
  aclrtStream stream = npu.stream.native();
  void* const memory = npu.blank({4}).data();
  aclmdlRI model = nullptr;
  aclrtTaskGrp group = nullptr;
  aclrtStreamStatus status{};
  npu.stream.record(outside);

  REQUIRE(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_RELAXED) == ACL_SUCCESS);
  const std::array<std::pair<aclError, aclError>, 14> answers{{
      {aclrtSynchronizeStream(stream), ACL_ERROR_RT_STREAM_CAPTURED},
      {aclrtStreamQuery(stream, &status), ACL_ERROR_RT_STREAM_CAPTURED},
      {aclrtSynchronizeDevice(), ACL_ERROR_RT_STREAM_CAPTURED},
      {aclrtDestroyStream(stream), ACL_ERROR_RT_STREAM_CAPTURED},
      {aclrtStreamWaitEvent(stream, outside.native()), ACL_ERROR_RT_CAPTURE_DEPENDENCY},
      {aclrtRecordEvent(inside.native(), stream), ACL_SUCCESS},
      {aclrtSynchronizeEvent(inside.native()), ACL_ERROR_RT_EVENT_CAPTURED},
      {aclrtStreamWaitEvent(side.native(), inside.native()), ACL_SUCCESS},
      {aclmdlRICaptureTaskGrpBegin(stream), ACL_SUCCESS},
      {aclrtMemsetAsync(memory, 4, 0, 4, stream), ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT},
      {aclrtMemsetAsync(memory, 4, 0, 4, side.native()), ACL_ERROR_STREAM_TASK_GROUP_INTR},
      {aclmdlRICaptureTaskGrpEnd(stream, &group), ACL_SUCCESS},
      {aclmdlRICaptureEnd(side.native(), &model), ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED},
      {aclmdlRICaptureEnd(stream, &model), ACL_ERROR_RT_STREAM_UNJOINED},
  }};
  for (const auto& [given, wanted] : answers) CHECK(given == wanted);
  aclGetRecentErrMsg();
}

}  // namespace cannpp::test::ascend_graph

#endif
