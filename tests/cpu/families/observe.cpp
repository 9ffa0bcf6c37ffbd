// The parts of the profiler and the dump that no backend changes.

#include "backends.hpp"
#include "observe/full_disk.hpp"
#include "observe/scratch_folder.hpp"

#include <cannpp/checker.hpp>
#include <cannpp/cpu/kernel.hpp>
#include <cannpp/cpu/profiler.hpp>
#include <cannpp/dump.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>

namespace cannpp::test::observe {

using namespace std::chrono_literals;

TEST_CASE("the summary is bounded, exact and printable", "[profiler]") {
  detail::ProfileLog log{0};
  const auto add = [&](RecordKind kind, std::string name, std::chrono::nanoseconds duration,
                       std::size_t bytes) {
    log.add({kind, std::move(name), 0, 0ns, duration, bytes, {}, {}}, 0);
  };
  for (int step = 0; step < 5000; ++step) add(RecordKind::range, std::to_string(step), 1ns, 0);
  add(RecordKind::copy, "a\n\x1b[2J\xff", 1ms, 5'000'000);
  add(RecordKind::copy, "a\n\x1b[2J\xff", 3ms, 5'000'000);
  Profile profile;
  log.copy_to(profile);
  CHECK((profile.records.empty() && profile.dropped.evicted == 5002 && profile.summary.size() == 4098));
  CHECK((profile.summary[1].name == "(others)" && profile.summary[1].count == 904));
  CHECK_THAT(
      profile.table(),
      ContainsSubstring(R"(a\n\x1b[2J\xff  copy                  2        4.000     2000.000     1000.000)"
                        "     3000.000     2.50\n"));
}

TEST_CASE("a trace replaces a file only when it is whole, and nothing else ever", "[profiler]") {
  const ScratchFolder scratch;
  Profile profile;
  profile.dropped.untimed = 2;
  write_chrome_trace(scratch.path / "trace.json", profile);
  const std::string first = scratch.read("trace.json");
  CHECK_THAT(first, ContainsSubstring("dropped: 2 for want of events"));

  profile.records.resize(GENERATE(5U, 500U));  // The first fails only as the file is closed.
  const std::string full = message_of([&] {
    const FullDisk disk{300};
    write_chrome_trace(scratch.path / "trace.json", profile);
  });
  CHECK_THAT(full, ContainsSubstring("trace.json") && ContainsSubstring("File too large"));
  CHECK((scratch.read("trace.json") == first && scratch.files().size() == 1));
  CHECK_THAT(message_of([&] { write_chrome_trace(scratch.path, profile); }),
             ContainsSubstring("not a regular file"));
  CHECK_THAT(message_of([&] { write_chrome_trace(scratch.path / "no" / "such", profile); }),
             ContainsSubstring("No such file"));
}

TEST_CASE("a kernel is timed and dumped beside the Checker, and one that fails leaves its inputs", "[dump]") {
  const Rig<Cpu> rig;
  const Checker checker{rig.device};
  std::vector<std::string> seen;
  const Dump dump{
      rig.device, [&](const DumpedTensor& tensor) {
        seen.push_back(fmt::format("{} {} {}", tensor.op, tensor.argument, tensor.values<float>()[0]));
      }};
  const Profiler profiler{rig.device};
  auto y = rig.filled(1, 1);
  const auto twice = [](cpu::Block /*block*/, std::span<float> out) {
    out[0] *= 2;
    if (out[0] > 2) throw Error{"too large"};
  };
  cpu::launch(rig.stream, "first", 1, twice, updating("y", y));
  cpu::launch(rig.stream, "second", 1, twice, updating("y", y));
  CHECK_THROWS_AS(rig.stream.synchronize(), AsyncError);

  CHECK(dump.flush() == DumpCounts{.dumped = 3, .failed = 1});
  CHECK(seen == std::vector<std::string>{"first y 1", "first y 2", "second y 2"});
  const Profile profile = profiler.collect();
  CHECK((profile.records.back().kind == RecordKind::kernel && profile.records.back().name == "first"));
  CHECK(profile.dropped == ProfileDrops{.failed = 1});
}

TEST_CASE("a callback may end its own profiler", "[profiler]") {
  const Rig<Cpu> rig;
  const auto released = std::make_shared<Signal>();
  std::optional<Profiler<Cpu>> profiler;
  int calls = 0;
  std::shared_ptr<void> capture{nullptr, [released](void*) { released->raise(); }};
  const Gate gate{rig.stream};
  profiler.emplace(rig.device,
                   ProfilerOptions{.on_record = [&, held = std::move(capture)](const ProfileRecord&) {
                     ++calls;
                     profiler.reset();
                   }});
  profile_mark(rig.stream, "one");
  profile_mark(rig.stream, "two");
  gate.open();
  released->wait();
  CHECK(calls == 1);
}

TEST_CASE("a forked child can drop a profiler, a range and a dump", "[profiler]") {
  const Rig<Cpu> rig;
  std::optional<Profiler<Cpu>> profiler{std::in_place, rig.device};
  std::optional<Dump<Cpu>> dump{std::in_place, rig.device, [](const DumpedTensor&) {}};
  std::optional<ProfileRange<Cpu>> range{std::in_place, rig.stream, "across the fork"};
  const pid_t child = ::fork();
  if (child == 0) {
    range.reset();
    dump.reset();
    profiler.reset();
    ::_exit(0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  range.reset();
  CHECK((status == 0 && profiler->collect().records.size() == 1));
}

}  // namespace cannpp::test::observe
