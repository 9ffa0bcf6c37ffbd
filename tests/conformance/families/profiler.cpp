// The profiler: its records, its bounds, and that it changes nothing for the program that it watches.

#include "conformance/suite.hpp"

#include BACKEND_HEADER(graph)
#include BACKEND_HEADER(profiler)

#include <array>
#include <chrono>
#include <deque>
#include <stdexcept>

namespace cannpp::test::profiler {
namespace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;
using Clock = std::chrono::steady_clock;

Names names_of(const std::vector<ProfileRecord>& records) {
  Names names;
  for (const ProfileRecord& record : records)
    names.push_back(fmt::format("{} {}", record.stream, record.name));
  return names;
}

std::size_t count_of(const Profile& profile, RecordKind kind) {
  std::size_t count = 0;
  for (const ProfileRow& row : profile.summary) count += row.kind == kind ? row.count : 0;
  return count;
}

template <Backend B>
struct Bench : Rig<B> {
  void fill(int times, const Stream<B>& on) {
    for (int time = 0; time < times; ++time) on.fill(buffer, 0);
  }
  void fill(int times = 1) { fill(times, this->stream); }

  DeviceBuffer<float, B> buffer = this->filled(96, 1);
};

TEMPLATE_LIST_TEST_CASE("each piece of work is recorded on its stream", "[profiler]", Backends) {
  Bench<TestType> rig;
  const Stream other{rig.device};
  const Event done{rig.device};
  const auto plane = [&](std::size_t index) { return rig.buffer.view({2, 8}, 16 * index); };
  std::vector<ProfileRecord> streamed;
  {
    const ProfileRange unheard{rig.stream, "before any profiler"};
    rig.fill();
  }
  const Profiler profiler{rig.device,
                          {.on_record = [&](const ProfileRecord& record) { streamed.push_back(record); }}};
  {
    const ProfileRange range{rig.stream, "step"};
    rig.fill();
    profile_mark(rig.stream, "filled");
    run<ComplexMul<float>>(rig.stream, {plane(0), plane(1), plane(2), plane(3), plane(4), plane(5)});
    rig.stream.submit_native({}, {rig.buffer}, [&](auto) { rig.stream.launch_host([] {}); });
  }
  rig.stream.record(done);
  other.wait(done);
  other.copy(rig.buffer, std::vector<float>(96));

  const Profile profile = profiler.collect();
  REQUIRE(names_of(profile.records) == Names{"0 step", "0 Stream::fill", "0 filled", "0 ComplexMul",
                                             "0 Stream::submit_native", "0 Stream::launch_host",
                                             "1 Stream::copy"});
  using enum RecordKind;
  const std::array<RecordKind, 7> kinds{range, fill, mark, op, native, host_function, copy};
  CHECK(std::ranges::equal(profile.records, kinds, {}, &ProfileRecord::kind));
  const auto& records = profile.records;
  CHECK((records[1].bytes == 384 && records[6].bytes == 384 && records[3].shape == Shape{2, 8}));
  CHECK((records[1].end() <= records[2].start && records[2].duration == 0ns &&
         records[3].end() <= records[4].start));
  CHECK((records[4].end() <= records[0].end() && records[0].end() <= records[6].end()));
  CHECK_THAT(records[3].where.file_name(), ContainsSubstring("profiler.cpp"));
  CHECK(profile.dropped == ProfileDrops{});

  std::erase_if(streamed, [](const ProfileRecord& record) { return record.stream != 0; });
  CHECK(names_of(streamed) == Names{"0 Stream::fill", "0 filled", "0 ComplexMul", "0 Stream::launch_host",
                                    "0 Stream::submit_native", "0 step"});
  CHECK(std::ranges::is_sorted(profile.summary, std::greater{}, &ProfileRow::total));
  CHECK_THAT(profile.table(), ContainsSubstring("ComplexMul") && !ContainsSubstring("dropped"));
}

TEMPLATE_LIST_TEST_CASE("times are the device's, and records arrive unasked", "[profiler]", Backends) {
  Bench<TestType> rig;
  Signal arrived;
  const Profiler profiler{rig.device, {.on_record = [&](const ProfileRecord& record) {
                            if (record.kind == RecordKind::fill) arrived.raise();
                          }}};
  const Gate gate{rig.stream};
  gate.wait_until_reached();
  const auto closed = Clock::now();
  rig.fill();
  CHECK_THROWS_AS(profiler.collect(3ms), TimedOut);
  CHECK(profiler.peek().records.empty());
  const auto held = Clock::now() - closed;
  gate.open();
  arrived.wait();

  const Profile profile = profiler.collect();
  REQUIRE(profile.records.size() == 2);
  CHECK(profile.records[0].duration >= held * 0.99);  // Two clocks.
  CHECK(profile.records[1].start >= profile.records[0].end());
  CHECK(profile.records[1].end() <= (Clock::now() - profile.started) * 1.01);
}

TEMPLATE_LIST_TEST_CASE("a long run loses nothing, and keeps a bounded part", "[profiler]", Backends) {
  Bench<TestType> rig;
  std::size_t streamed = 0;
  const Profiler profiler{rig.device,
                          {.on_record = [&](const ProfileRecord&) { ++streamed; },
                           .max_records = 5,
                           .max_events = 16,
                           .patience = {}}};
  rig.fill(100);
  profile_mark(rig.stream, std::string(5000, 'x'));
  const Profile profile = profiler.collect();
  CHECK((streamed == 101 && count_of(profile, RecordKind::fill) == 100));
  REQUIRE(profile.records.size() == 5);
  CHECK(profile.records.back().name == std::string(1021, 'x') + "...");
  CHECK(profile.dropped == ProfileDrops{.evicted = 96});
  CHECK_THAT(profile.table(), ContainsSubstring("dropped: 96 beyond max_records"));
  CHECK_THAT(message_of([&] { const Profiler bad{rig.device, {.max_events = 7}}; }),
             ContainsSubstring("max_events is 7"));
}

TEMPLATE_LIST_TEST_CASE("a stream at a gate holds up neither launches nor the profiler's end", "[profiler]",
                        Backends) {
  Bench<TestType> rig;
  const Stream other{rig.device};
  const ReportedErrors reported;
  const Gate gate{rig.stream};
  {
    const Profiler profiler{rig.device,
                            {.on_record = [](const ProfileRecord&) {}, .max_events = 16, .patience = 1ms}};
    rig.fill(20);
    CHECK(profiler.peek().dropped == ProfileDrops{.untimed = 16});
    profile_mark(other, "still timed");
    CHECK(profiler.peek().dropped == ProfileDrops{.untimed = 16});
    other.synchronize();
  }
  const auto messages = ReportedErrors::take();
  REQUIRE(messages.size() == 1);
  CHECK_THAT(messages[0], ContainsSubstring("missed 20 records"));

  const Profiler profiler{rig.device, {.max_events = 16, .patience = 0s}};
  rig.fill(6);
  gate.open();
  rig.stream.synchronize();
  rig.fill();
  const Profile profile = profiler.collect();
  CHECK((profile.records.size() == 5 && profile.dropped.untimed == 2));
}

TEMPLATE_LIST_TEST_CASE("ranges that hold all of a stream's events are not waited for", "[profiler]",
                        Backends) {
  Bench<TestType> rig;
  const Stream other{rig.device};
  const Profiler profiler{rig.device, {.max_events = 32, .patience = {}}};
  const Gate gate{other};  // With unlimited patience, this stream never counts as standing still.
  {
    std::deque<ProfileRange<TestType>> ranges;
    for (int depth = 0; depth < 20; ++depth) ranges.emplace_back(rig.stream, "deep");
  }
  gate.open();
  const Profile profile = profiler.collect();
  CHECK(
      (profile.dropped.untimed > 0 && count_of(profile, RecordKind::range) + profile.dropped.untimed == 20));
}

TEMPLATE_LIST_TEST_CASE("a profiler takes no failure from a stream, and loses none of its own", "[profiler]",
                        Backends) {
  using B = TestType;
  Bench<B> rig;
  const Profiler profiler{rig.device, {.on_record = [&](const ProfileRecord& record) {
                            if (record.kind == RecordKind::mark) rig.stream.synchronize();
                          }}};
  rig.stream.launch_host([] { throw std::out_of_range{"broken"}; });
  rig.fill();
  CHECK_THROWS(rig.stream.submit_native({}, {}, [](auto) { throw std::out_of_range{"refused"}; }));
  const Profile profile = profiler.collect();
  CHECK(profile.records.size() == (StopsOnFailure<B> ? 0 : 2));
  CHECK(profile.dropped == ProfileDrops{.failed = StopsOnFailure<B> ? 3 : 1});
  CHECK_THAT(message_of<AsyncError>([&] { rig.stream.synchronize(); }), ContainsSubstring("broken"));

  profile_mark(rig.stream, "calls back");
  CHECK_THAT(message_of([&] { std::ignore = profiler.collect(); }),
             ContainsSubstring("the callback threw") && ContainsSubstring("may not call the library"));
  CHECK(profiler.collect().records.back().name == "calls back");
}

TEMPLATE_LIST_TEST_CASE("captured work is counted, and a replay is one record", "[profiler]", Backends) {
  Bench<TestType> rig;
  const Profiler profiler{rig.device};
  const ProfileRange around{rig.stream, "still open"};
  std::optional<ProfileRange<TestType>> into{std::in_place, rig.stream, "into the capture"};
  rig.fill();
  Capture capture{rig.stream};
  into.reset();
  rig.stream.fill(rig.buffer, 5);
  profile_mark(rig.stream, "captured");
  CHECK(profiler.collect().records.size() == 1);
  const Graph graph = capture.end();
  graph.replay(rig.stream);
  graph.replay(rig.stream);

  const Profile profile = profiler.collect();
  CHECK((profile.records.size() == 3 && count_of(profile, RecordKind::graph) == 2));
  CHECK(profile.dropped == ProfileDrops{.captured = 3});
  CHECK(rig.holds_only(rig.buffer, 5));
}

TEMPLATE_LIST_TEST_CASE("threads that share a stream get records that do not overlap", "[profiler]",
                        Backends) {
  Bench<TestType> rig;
  const Profiler profiler{rig.device, {.max_events = 32, .patience = {}}};
  on_threads(4, [&](std::size_t) {
    const ProfileRange range{rig.stream, "thread"};
    rig.fill(25);
    const Profiler second{rig.device};
    std::ignore = profiler.collect();
  });
  auto records = profiler.collect().records;
  CHECK(std::erase_if(records, [](const auto& record) { return record.kind == RecordKind::range; }) == 4);
  CHECK(records.size() == 100);
  CHECK(std::ranges::adjacent_find(records, [](const auto& a, const auto& b) { return a.end() > b.start; }) ==
        records.end());
}

TEMPLATE_LIST_TEST_CASE("a thread that is blocked in a call loses its turn", "[profiler]", Backends) {
  Bench<TestType> rig;
  const Profiler profiler{rig.device, {.patience = 1ms}};
  rig.stream.submit_native({}, {}, [&](auto) { on_new_thread([&] { rig.fill(); }); });
  CHECK(names_of(profiler.collect().records) == Names{"0 Stream::submit_native", "0 Stream::fill"});
}

TEMPLATE_LIST_TEST_CASE("a profiler, a range, a stream and a device end in any order", "[profiler]",
                        Backends) {
  using B = TestType;
  const ReportedErrors reported;
  std::array<std::size_t, 4> order{0, 1, 2, 3};
  do {
    std::optional<Device<B>> device{open_device<B>()};
    std::optional<Stream<B>> stream{std::in_place, *device};
    std::optional<Profiler<B>> profiler;
    std::size_t marks = 0;
    profiler.emplace(*device, ProfilerOptions{.on_record =
                                                  [&](const ProfileRecord& record) {
                                                    marks += record.kind == RecordKind::mark ? 1 : 0;
                                                  },
                                              .patience = {}});
    std::optional<ProfileRange<B>> range{std::in_place, *stream, "open"};
    profile_mark(Stream<B>::borrow(*device, stream->native()), "borrowed");
    const std::array<std::function<void()>, 4> ends{[&] { device.reset(); }, [&] { stream.reset(); },
                                                    [&] { profiler.reset(); }, [&] { range.reset(); }};
    for (const std::size_t index : order) on_new_thread(ends[index]);
    CHECK(marks == 1);
  } while (std::ranges::next_permutation(order).found);
  CHECK(ReportedErrors::take().empty());
}

}  // namespace
}  // namespace cannpp::test::profiler
