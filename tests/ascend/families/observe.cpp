// Ranges and marks in CANN's own profiler, and what the profiler and the dump ask of CANN.

#include "backends.hpp"

#ifdef CANN_DOUBLE_PACKAGES

#include "observe/scratch_folder.hpp"

#include <cannpp/ascend/pinning.hpp>
#include <cannpp/ascend/profiler.hpp>
#include <cannpp/dump.hpp>

#include <aclnnop/aclnn_copy.h>

#include <array>
#include <cann_double_profiler.hpp>
#include <chrono>
#include <deque>

namespace cannpp::test::observe {

using namespace std::chrono_literals;
using Told = std::vector<std::string>;

struct Bench : LeakCheck, Rig<Ascend> {
  Bench() { cann_double::take_profiled(); }
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench() { CHECK(cann_double::profiler_is_released()); }

  ScratchFolder scratch;
};

TEST_CASE("ranges and marks reach CANN's profiler, within its rules", "[profiler]") {
  const Bench rig;
  const ReportedErrors reported;
  std::optional<ProfileRange<Ascend>> outlasting;
  {
    const ascend::CannProfiler cann{{rig.device}, rig.scratch.path, {.metrics = ACL_AICORE_PIPE_UTILIZATION}};
    const ProfileRange range{rig.stream, "step"};
    outlasting.emplace(rig.stream, "outlasting");
    profile_mark(rig.stream, std::string{"a\0\n\xFF", 4});
    profile_mark(rig.stream, "");
    profile_mark(Stream<Ascend>::borrow(rig.device, nullptr), std::string(122, 'x') + "\u00e9\u00e9\u00e9");
    CHECK_THAT(message_of([&] { const ascend::CannProfiler second{{rig.device}, rig.scratch.path}; }),
               ContainsSubstring("aclprofInit failed with 100002"));
  }
  outlasting.reset();
  CHECK(cann_double::take_profiled() == Told{"start 87 1", R"(stream mark a\x00\n\xff)", "mark ",
                                             "mark " + std::string(122, 'x') + "...", "range step",
                                             "range outlasting", "stop"});
  CHECK(ReportedErrors::take().empty());
  {
    const ascend::CannProfiler cann{{rig.device}, rig.scratch.path};
    std::deque<ProfileRange<Ascend>> ranges;
    for (int count = 0; count < 103; ++count) ranges.emplace_back(rig.stream, "deep");
  }
  CHECK_THAT(ReportedErrors::take().at(0), ContainsSubstring("3 ranges and marks are missing"));
}

TEST_CASE("a Profiler passes ranges on to a session of the application's", "[profiler]") {
  const Bench rig;
  cann_double::set_release(cann_double::Release::v9_1);
  const auto stamps = cann_double::calls("aclprofCreateStamp");
  profile_mark(rig.stream, "nobody listens");
  CHECK(cann_double::calls("aclprofCreateStamp") == stamps);

  const Profiler profiler{rig.device};
  profile_mark(rig.stream, "too early");
  CHECK(aclGetRecentErrMsg() == nullptr);
  const std::string folder = rig.scratch.path;
  aclprofConfig* const config = aclprofCreateConfig(nullptr, 0, ACL_AICORE_NONE, nullptr, ACL_PROF_MSPROFTX);
  REQUIRE((aclprofInit(folder.c_str(), folder.size()) | aclprofStart(config)) == ACL_SUCCESS);
  auto range = std::make_unique<ProfileRange<Ascend>>(rig.stream, "theirs");
  on_new_thread([&] { range.reset(); });
  CHECK((aclprofStop(config) == 0 && aclprofDestroyConfig(config) == 0 && aclprofFinalize() == 0));
  CHECK(cann_double::take_profiled() == Told{"start 80 ff", "range theirs", "stop"});
  CHECK(profiler.collect().records.size() == 2);
}

TEST_CASE("a failure at any call of the profiler or the dump is told, and leaks nothing", "[profiler]") {
  const char* const function =
      GENERATE("aclprofInit", "aclprofCreateConfig", "aclprofStart", "aclprofSetStampTraceMessage",
               "aclprofRangeStart", "aclprofRangeStop", "aclprofMarkEx", "aclprofStop", "aclprofFinalize",
               "aclrtCreateStream", "aclrtCreateEventExWithFlag", "aclrtRecordEvent", "aclrtEventElapsedTime",
               "aclrtQueryEventStatus", "aclrtMemcpyAsync");
  for (int skip = 0;; ++skip) {
    const Bench rig;
    const ReportedErrors reported;
    auto buffer = rig.filled(16, 1);
    Told told;
    cann_double::fail_call(function, ACL_ERROR_RT_PARAM_INVALID, skip);
    try {
      const ascend::CannProfiler cann{{rig.device}, rig.scratch.path};
      const Profiler profiler{rig.device};
      const Dump dump{rig.device, [](const DumpedTensor&) {}};
      const ProfileRange range{rig.stream, "range"};
      rig.stream.submit_native({}, {buffer}, [](auto) {});
      profile_mark(rig.stream, "mark");
    } catch (const Error& error) {
      told.emplace_back(error.what());
    }
    const bool all_passed = cann_double::cancel_failure();
    rig.stream.synchronize();
    std::ranges::copy(ReportedErrors::take(), std::back_inserter(told));
    INFO(function << " after " << skip);
    REQUIRE(told.size() == (all_passed ? 0 : 1));
    if (all_passed) break;
    CHECK_THAT(told[0], ContainsSubstring(function));
  }
}

TEST_CASE("the profiler keeps to its events, and off a borrowed stream that is gone", "[profiler]") {
  const Bench rig;
  auto buffer = rig.filled(16, 1);
  const int before = cann_double::live().events;
  const Profiler profiler{rig.device, {.max_events = 32, .patience = 1ms}};
  {
    const Gate gate{rig.stream};
    for (int count = 0; count < 100; ++count) {
      const Stream fresh = Stream<Ascend>::borrow(rig.device, rig.stream.native());
      const ProfileRange range{fresh, "range"};
      fresh.fill(buffer, 0);
    }
    CHECK(cann_double::live().events - before <= 32);
  }
  const std::size_t earlier = profiler.collect().records.size();

  std::size_t tensors = 0;
  const Dump dump{rig.device, [&](const DumpedTensor&) { ++tensors; }};
  aclrtStream native = nullptr;
  REQUIRE(aclrtCreateStream(&native) == ACL_SUCCESS);
  Stream<Ascend>::borrow(rig.device, native).submit_native({buffer}, {}, [](auto) {});
  REQUIRE(aclrtDestroyStream(native) == ACL_SUCCESS);
  dump.flush();
  CHECK((tensors == 1 && profiler.collect().records.size() == earlier + 1));
}

TEST_CASE("a fault stays with its stream, and a lost device with its records", "[profiler]") {
  const ReportedErrors reported;
  const Bench rig;
  auto buffer = rig.filled(16, 1);
  const Profiler profiler{rig.device};
  cann_double::fault_next_kernel(ACL_ERROR_RT_AICORE_EXCEPTION, "first fault");
  rig.stream.fill(buffer, 2);
  CHECK(profiler.collect().records.size() == 1);
  CHECK_THAT(message_of<AsyncError>([&] { rig.stream.synchronize(); }), ContainsSubstring("first fault"));

  REQUIRE(aclrtSetStreamFailureMode(rig.stream.native(), ACL_STOP_ON_FAILURE) == ACL_SUCCESS);
  const Gate gate{rig.stream};
  cann_double::fault_next_kernel(ACL_ERROR_RT_AICORE_EXCEPTION, "second fault");
  rig.stream.fill(buffer, 2);
  gate.open();
  CHECK_THROWS_AS(profiler.collect(), DeviceLost);
  CHECK(profiler.peek().records.at(0).kind == RecordKind::fill);
  // If the profiler's thread saw the loss first, `collect` has not waited for it to count the work.
  const cannpp::detail::Deadline deadline{std::chrono::minutes{1}};
  CHECK(deadline.poll([&] { return profiler.peek().dropped.failed > 0; }));
}

TEST_CASE("an aclnn operator's outputs are dumped before it too", "[dump]") {
  const Bench rig;
  auto target = rig.filled(1, 1);
  std::vector<float> seen;
  const Dump dump{rig.device, [&](const DumpedTensor& tensor) { seen.push_back(tensor.values<float>()[0]); }};
  run<ascend::Aclnn<aclnnInplaceCopyGetWorkspaceSize, aclnnInplaceCopy>>(rig.stream,
                                                                         {target, rig.filled(1, 2)});
  dump.flush();
  CHECK(seen == std::vector<float>{1, 2, 2});
}

TEST_CASE("the memory of a PinScope is dumped one registration at a time", "[dump]") {
  const Bench rig;
  alignas(4096) std::array<float, 4096> pages{};
  count_up(pages, 0.0F);
  const std::span lent = std::span{pages}.subspan(16, 3000);
  const PinScope scope{rig.device, lent};
  std::vector<float> seen;
  const Dump dump{rig.device, [&](const DumpedTensor& tensor) {
                    std::ranges::copy(tensor.values<float>(), std::back_inserter(seen));
                  }};
  rig.stream.submit_native({scope}, {}, [](auto) {});
  dump.flush();
  CHECK(std::ranges::equal(seen, lent));
}

TEST_CASE("the pieces of a host tensor are dumped through one workspace", "[dump]") {
  const Bench rig;
  HostBuffer<float, Ascend> host{rig.device, 100'000};
  std::ranges::fill(host, 0.0F);
  const auto far_apart = MemoryUse<Ascend>{host}.view.as<float>().slice(0, 0, 3, 40'000);
  const Dump dump{rig.device, [](const DumpedTensor&) {}};
  const Gate gate{rig.stream};
  for (int call = 0; call < 3; ++call) rig.stream.submit_native({far_apart}, {}, [](auto) {});
  // One that went back to the pool with its piece still queued could be given to another stream.
  CHECK(rig.device.memory_stats().native_allocations == 1);
  gate.open();
  CHECK(dump.flush() == DumpCounts{.dumped = 3});
}

}  // namespace cannpp::test::observe

#endif
