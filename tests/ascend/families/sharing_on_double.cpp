#ifdef CANN_DOUBLE_PACKAGES

#include "backends.hpp"
#include "conformance/families/other_process.hpp"

#include <cannpp/ascend/sharing.hpp>
#include <cannpp/ascend/signal.hpp>

#include <chrono>
#include <cstdint>

namespace cannpp::test::sharing {

using AscendWords = SharedBuffer<std::uint64_t, Ascend>;

TEST_CASE("sharing leaks nothing, whichever of CANN's calls fails", "[sharing]") {
  const OtherProcess maker;
  const std::string buffer_key = maker.ask("make_buffer");
  const std::string notify_key = maker.ask("make_notify");
  const ReportedErrors reported;
  for (const char* name :
       {"aclrtMalloc", "aclrtMemset", "aclrtIpcMemGetExportKey", "aclrtIpcMemSetImportPid",
        "aclrtIpcMemImportByKey", "aclrtIpcMemClose", "aclrtMallocPhysical",
        "aclrtMemExportToShareableHandle", "aclrtReserveMemAddress", "aclrtMapMem", "aclrtUnmapMem",
        "aclrtCreateNotify", "aclrtNotifyGetExportKey", "aclrtNotifyImportByKey", "aclrtRecordNotify"}) {
    CAPTURE(name);
    const LeakCheck leak_check;
    const Rig<Ascend> rig;
    cann_double::fail_call(name, ACL_ERROR_RT_PARAM_INVALID, std::string_view{name} == "aclrtMapMem" ? 1 : 0);
    std::string seen;
    try {
      AscendWords{rig.device, 1}.allow(1);
      const PhysicalMemory memory{rig.device, 1};
      memory.allow(1);
      std::ignore = map_memory<float>(rig.device, {memory, PhysicalMemory{rig.device, 1}});
      std::ignore = AscendWords::open(rig.device, buffer_key);
      SharedNotify{rig.device}.allow(1);
      SharedNotify<Ascend>::open(rig.device, notify_key).raise(rig.stream);
    } catch (const Error& error) {
      seen = error.what();
    }
    rig.stream.synchronize();
    for (const std::string& message : ReportedErrors::take()) seen += message;
    CHECK_THAT(seen, ContainsSubstring(std::string{name} + " failed"));
  }
}

TEST_CASE("what CANN cannot share or time is refused", "[sharing][signal]") {
  const OtherProcess maker;
  const LeakCheck leak_check;
  const Rig<Ascend> rig;
  const Rig<Ascend> second{Device<Ascend>{1}};
  AscendWords own{rig.device, 1, Audience::any_process};
  check_refused("that it made itself", [&] { std::ignore = AscendWords::open(rig.device, own.key()); });
  check_refused("cannot time",
                [&] { wait_value(rig.stream, own, Until::equal, 1, std::chrono::seconds{1}); });
  const auto notify = SharedNotify<Ascend>::open(rig.device, maker.ask("make_notify"));
  check_refused("only the process that made", [&] { notify.wait(rig.stream); });

  const std::string key = maker.ask("make_buffer");
  maker.ask("write 7 3");
  const auto remote = AscendWords::open(second.device, key);
  check_refused("open on device 1", [&] { std::ignore = AscendWords::open(rig.device, key); });
  CHECK_THROWS_AS(second.download(remote), Error);
  DeviceBuffer<std::uint64_t, Ascend> local{second.device, remote.size()};
  second.stream.copy(remote, local);
  CHECK(second.download(local).back() == 3);
}

TEST_CASE("a notify's timeout of zero is not CANN's forever", "[signal]") {
  const Rig<Ascend> rig;
  Notify{rig.device}.wait(rig.stream, std::chrono::seconds{0});
  CHECK_THAT(message_of<AsyncError>([&] { rig.stream.synchronize(); }), ContainsSubstring("timed out"));
}

}  // namespace cannpp::test::sharing

#endif
