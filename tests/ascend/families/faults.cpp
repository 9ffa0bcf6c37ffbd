// A kernel's fault under each failure mode, under a timeout, and as the failure callback hears of it.
#ifdef CANN_DOUBLE_PACKAGES

#include "npu.hpp"

#include <cannpp/ascend/callback.hpp>

#include <chrono>

namespace cannpp::test::faults {

TEST_CASE("a fault reaches the callbacks of its device, and then stops or spares the later work") {
  const ReportedErrors reported;
  const Npu npu;
  const FailureMode mode = GENERATE(FailureMode::proceed, FailureMode::stop);
  const Stream stream{npu.device, mode};
  const auto x = npu.tensor(Floats(4, 1.0F), {4});
  std::vector<Failure> here;
  int elsewhere = 0;
  const FailureCallback<Ascend> first{npu.device, [&](const Failure& failure) { here.push_back(failure); }};
  const FailureCallback<Ascend> second{Device<Ascend>{1}, [&](const Failure&) { ++elsewhere; }};
  const int id = stream_id(stream);

  bool went_on = false;
  {
    const Gate gate{stream};
    cann_double::fault_next_kernel(ACL_ERROR_RT_AICORE_EXCEPTION, "fault");
    run<FusedBiasSoftmax<float>>(stream, {.x = x, .y = x});
    stream.launch_host([&] { went_on = true; });
  }
  const auto wait = [&] { stream.synchronize(std::chrono::minutes{10}); };
  const int code =
      mode == FailureMode::stop ? thrown_by<DeviceLost>(wait).code() : thrown_by<AsyncError>(wait).code();
  CHECK(code == ACL_ERROR_RT_AICORE_EXCEPTION);
  CHECK(went_on == (mode == FailureMode::proceed));
  REQUIRE(here.size() == 1);
  CHECK(std::tuple{here[0].device, here[0].stream, here[0].code, elsewhere} == std::tuple{0, id, code, 0});
  CHECK(here[0].task.id == 1U);
}

TEST_CASE("one stream's stop mode holds for the whole context, also after that stream") {
  const ReportedErrors reported;
  const Npu npu;
  const auto x = npu.tensor(Floats(4, 1.0F), {4});
  Stream{npu.device, FailureMode::stop}.synchronize();
  {
    const Gate gate{npu.stream};
    cann_double::fault_next_kernel(ACL_ERROR_RT_AICORE_EXCEPTION, "fault");
    run<FusedBiasSoftmax<float>>(npu.stream, {.x = x, .y = x});
  }
  CHECK_THROWS_AS(npu.stream.synchronize(), DeviceLost);
}

TEST_CASE("a loop that keeps timing out does not fill the stream") {
  const Application application;
  const Device<Ascend> device{0};
  const auto stream = Stream<Ascend>::borrow(device, application.stream);
  const auto records = cann_double::calls("aclrtRecordEvent");
  {
    const Gate gate{stream};
    for (int round = 0; round < 40; ++round)
      REQUIRE_THROWS_AS(device.synchronize(std::chrono::seconds{0}), TimedOut);
    CHECK(cann_double::calls("aclrtRecordEvent") - records <= 16);
  }
  device.synchronize(std::chrono::minutes{10});
}

}  // namespace cannpp::test::faults

#endif
