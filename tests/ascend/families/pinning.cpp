// What pinning does in CANN, which only the double can show.

#ifdef CANN_DOUBLE_PACKAGES

#include "npu.hpp"

#include <cannpp/ascend/pinning.hpp>

namespace cannpp::test::pinning {

TEST_CASE("a refused PinScope leaves nothing registered", "[pinning]") {
  const Npu npu;
  alignas(4096) std::array<float, 4096> pages{};
  const auto pin = [&] { const PinScope scope{npu.device, std::span{pages}.subspan(1, 3000)}; };
  for (int skip = 0; skip < 3; ++skip) {
    cann_double::fail_call("aclrtHostRegisterV2", ACL_ERROR_RT_MEMORY_ALLOCATION, skip);
    CHECK_THROWS_AS(pin(), OutOfMemory);
    CHECK(cann_double::live_registrations() == 0);
  }
  for (const char* release : {"4.19.90-vhulk2211", "5.4.0", "5.10.0-60.18.0.50.oe2203.aarch64"}) {
    cann_double::set_kernel_release(release);
    CHECK_THAT(message_of(pin), ContainsSubstring("from Linux 5.11 on") && ContainsSubstring(release));
  }
  cann_double::set_kernel_release("5.11.0");
  CHECK_NOTHROW(pin());
}

TEST_CASE("a PinScope waits for a borrowed stream even if no event can be recorded", "[pinning]") {
  const Application application;
  const Device<Ascend> device{0};
  const auto stream = Stream<Ascend>::borrow(device, application.stream);
  Floats host(8);
  auto scope = std::make_unique<PinScope<float, Ascend>>(device, host);
  const Gate gate{stream};
  stream.fill(*scope, 3);
  cann_double::fail_call("aclrtRecordEvent", ACL_ERROR_RT_PARAM_INVALID);
  const auto records = cann_double::calls("aclrtRecordEvent");
  const std::jthread opener{[&] {
    while (cann_double::calls("aclrtRecordEvent") == records) std::this_thread::yield();
    gate.open();
  }};
  scope.reset();
  CHECK(host == Floats(8, 3));
  CHECK_THROWS_AS(stream.synchronize(), AsyncError);
}

TEST_CASE("a shared page stays registered until its last scope ends, on any device", "[pinning]") {
  const Npu npu;
  const ReportedErrors errors;
  alignas(4096) std::array<float, 8> page{};
  auto first = std::make_unique<PinScope<float, Ascend>>(Device<Ascend>{1}, std::span{page}.first(4));
  {
    const PinScope second{npu.device, std::span{page}.last(4)};
    first.reset();
    CHECK(cann_double::live_registrations() == 1);
    npu.stream.fill(second, 2);
  }
  CHECK(page == std::array<float, 8>{0, 0, 0, 0, 2, 2, 2, 2});
  CHECK(cann_double::live_registrations() == 0);
  CHECK(ReportedErrors::take().empty());
}

}  // namespace cannpp::test::pinning

#endif
