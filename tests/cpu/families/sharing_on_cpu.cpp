// What Cpu promises beyond the other backends: no wait outlasts the means to end it, and no child inherits.

#include "backends.hpp"
#include "conformance/families/other_process.hpp"
#include "support/hazards.hpp"

#include <cannpp/cpu/graph.hpp>
#include <cannpp/cpu/sharing.hpp>
#include <cannpp/cpu/signal.hpp>

#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>

namespace cannpp::test::sharing {

namespace {

using CpuWords = SharedBuffer<std::uint64_t, Cpu>;

void check_fails(const Stream<Cpu>& stream, const std::string& cause) {
  CHECK_THAT(message_of<AsyncError>([&] { stream.synchronize(std::chrono::seconds{30}); }),
             ContainsSubstring(cause));
}

/// This process's open files whose link under /proc has that text.
std::size_t open_files(const std::string& text = "") {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    std::error_code closed;
    count += std::filesystem::read_symlink(entry, closed).string().find(text) != std::string::npos ? 1U : 0U;
  }
  return count;
}

}  // namespace

TEST_CASE("the maker's waits fail when a guest is killed, and then serve the others", "[sharing]") {
  const Rig<Cpu> rig;
  const Stream second{rig.device};
  OtherProcess victim;
  const OtherProcess survivor;
  const Audience audience = GENERATE(Audience::allow_list, Audience::any_process);
  CpuWords words{rig.device, 1, audience};
  const SharedNotify notify{rig.device, audience};
  const bool victim_opens = audience == Audience::any_process || GENERATE(true, false);
  for (const OtherProcess* guest : {&std::as_const(victim), &survivor}) {
    if (audience == Audience::allow_list) {
      words.allow(guest->id());
      notify.allow(guest->id());
    }
    if (guest == &victim && !victim_opens) continue;
    REQUIRE(guest->ask("buffer " + words.key()) + guest->ask("notify " + notify.key()) == "okok");
  }
  const std::string cause = fmt::format("process {} was killed", victim.id());
  notify.wait(rig.stream);
  wait_value(second, words, Until::equal, 1);
  victim.kill();
  check_fails(rig.stream, cause);
  check_fails(second, cause);
  CHECK_THAT(survivor.ask("await"), ContainsSubstring(cause));

  notify.wait(rig.stream);
  wait_value(rig.stream, words, Until::equal, 1);
  survivor.ask("raise");
  survivor.ask("write 0 1");
  rig.stream.synchronize();
}

TEST_CASE("a guest's waits fail when the maker is killed, but what it signalled first counts", "[sharing]") {
  const Rig<Cpu> rig;
  OtherProcess maker;
  auto words = CpuWords::open(rig.device, maker.ask("make_buffer"));
  const auto notify = SharedNotify<Cpu>::open(rig.device, maker.ask("make_notify"));
  const Gate gate{rig.stream};
  notify.wait(rig.stream);
  wait_value(rig.stream, words.view({1}), Until::equal, 1);
  maker.ask("raise");
  maker.ask("write 0 1");
  maker.kill();
  gate.open();
  rig.stream.synchronize();

  for (int round = 0; round < 2; ++round) {
    notify.wait(rig.stream);
    check_fails(rig.stream, "has closed it, ended or been killed");
    wait_value(rig.stream, words.view({1}), Until::equal, 2);
    check_fails(rig.stream, "has closed it, ended or been killed");
  }
  CHECK(rig.holds_only(words.view({1}), 1));
}

TEST_CASE("a wait fails once everybody on the allow list has ended", "[sharing]") {
  const Rig<Cpu> rig;
  const PhysicalMemory first{rig.device, 8};
  const PhysicalMemory second{rig.device, 8};
  auto words = map_memory<std::uint64_t>(rig.device, {first, second});
  int gone = 0;
  {
    const OtherProcess guest;
    second.allow(gone = guest.id());
    REQUIRE(guest.ask("memory " + second.key()) == "ok");
    wait_value(rig.stream, words.view({1}, words.size() / 2), Until::equal, 1);
  }
  check_fails(rig.stream, "every process on the allow list has ended");
  check_refused(fmt::format("there is no process {}", gone), [&] { second.allow(gone); });
}

TEST_CASE("a failed stream fails the waits that it was to end", "[signal]") {
  const Rig<Cpu> rig;
  const Stream consumer{rig.device};
  const Notify notify{rig.device};
  auto word = rig.upload(std::vector<std::uint64_t>{0});
  const auto fail_before = [&](const std::function<void()>& signal, const std::function<void()>& wait) {
    rig.stream.launch_host([] { throw std::runtime_error{"broken"}; });
    signal();
    check_fails(rig.stream, "broken");
    wait();
    check_fails(consumer, "had failed");
    wait();
    signal();
    consumer.synchronize();
  };
  fail_before([&] { notify.raise(rig.stream); }, [&] { notify.wait(consumer); });
  fail_before([&] { write_value(rig.stream, word, 1); },
              [&] { wait_value(consumer, word, Until::equal, 1); });

  const OtherProcess other;
  CpuWords shared{rig.device, 1, Audience::any_process};
  REQUIRE(other.ask("buffer " + shared.key()) == "ok");
  wait_value(consumer, shared, Until::equal, 1);
  other.ask("fail");
  CHECK_THAT(other.ask("write 0 1"), ContainsSubstring("ordered"));
  check_fails(consumer, "skipped a write_value");
}

TEST_CASE("a later write does not hide a skipped one from a wait that is already queued", "[signal]") {
  const Rig<Cpu> rig;
  const Stream early{rig.device};
  auto word = rig.upload(std::vector<std::uint64_t>{0});
  const Gate gate{early};
  wait_value(early, word, Until::equal, 1, std::chrono::seconds{5});
  rig.stream.launch_host([] { throw std::runtime_error{"broken"}; });
  write_value(rig.stream, word, 1);
  check_fails(rig.stream, "broken");
  write_value(rig.stream, word, 2);
  rig.stream.synchronize();

  wait_value(rig.stream, word, Until::equal, 3, std::chrono::seconds{0});
  check_fails(rig.stream, "timed out");
  gate.open();
  check_fails(early, "had failed");
}

TEST_CASE("the Checker knows two openings of one notify for the same", "[signal][checker]") {
  CheckedRig<Cpu> rig;
  const SharedNotify made{rig.device, Audience::any_process};
  const auto opened = SharedNotify<Cpu>::open(rig.device, made.key());
  declare_write(rig.a, rig.x.view({1}));
  opened.raise(rig.a);
  declare_write(rig.a, rig.x.view({1}, 1));
  made.wait(rig.b);
  declare_read(rig.b, rig.x.view({1}));
  expect_race([&] { declare_read(rig.b, rig.x.view({1}, 1)); });
}

TEST_CASE("a guest's waits fail when the maker closes the object", "[sharing]") {
  const Rig<Cpu> rig;
  const OtherProcess maker;
  const auto notify = SharedNotify<Cpu>::open(rig.device, maker.ask("make_notify"));
  notify.wait(rig.stream);
  maker.ask("close");
  check_fails(rig.stream, "has closed it");
}

TEST_CASE("shared memory past the limit on a file's size is refused", "[sharing]") {
  const Rig<Cpu> rig;
  rlimit usual{};
  os::check(::getrlimit(RLIMIT_FSIZE, &usual), "getrlimit");
  const rlimit lowered{rlim_t{1} << 24, usual.rlim_max};
  os::check(::setrlimit(RLIMIT_FSIZE, &lowered), "setrlimit");
  const std::string message = message_of([&] { PhysicalMemory{rig.device, lowered.rlim_cur + 1}; });
  const PhysicalMemory largest{rig.device, lowered.rlim_cur};
  os::check(::setrlimit(RLIMIT_FSIZE, &usual), "setrlimit");
  CHECK_THAT(message, ContainsSubstring("RLIMIT_FSIZE allows only 16777216"));
  CHECK(largest.size_bytes() == lowered.rlim_cur);
}

TEST_CASE("a wait ends with its timeout, or with its notify", "[signal]") {
  const Rig<Cpu> rig;
  const Stream proceeding{rig.device, FailureMode::proceed};
  auto word = rig.upload(std::vector<std::uint64_t>{0});
  std::optional<Notify<Cpu>> notify{std::in_place, rig.device};
  notify->wait(proceeding, std::chrono::seconds{0});
  check_fails(proceeding, "timed out");
  wait_value(rig.stream, word, Until::equal, 1, std::chrono::milliseconds{2});
  try {
    rig.stream.synchronize();
    FAIL("nothing was thrown");
  } catch (const AsyncError& error) {
    CHECK_THROWS_AS(std::rethrow_if_nested(error), TimedOut);
  }
  notify->wait(rig.stream);
  notify.reset();
  check_fails(rig.stream, "destroyed with no raise queued");
}

TEST_CASE("a graph refuses to capture a signal", "[signal]") {
  const Rig<Cpu> rig;
  const Notify notify{rig.device};
  auto word = rig.upload(std::vector<std::uint64_t>{0});
  {
    const Capture capture{rig.stream};
    check_refused("cannot capture", [&] { notify.wait(rig.stream); });
    check_refused("cannot capture", [&] { write_value(rig.stream, word, 1); });
  }
  CHECK(rig.holds_only(word, 0));
}

TEST_CASE("opening times out while the maker is stopped, and fails nobody's wait", "[sharing]") {
  const Rig<Cpu> rig;
  const OtherProcess maker;
  const std::string key = maker.ask("make_notify");
  maker.stop();
  CHECK_THROWS_AS(SharedNotify<Cpu>::open(rig.device, key, std::chrono::milliseconds{2}), TimedOut);
  maker.resume();
  const auto notify = SharedNotify<Cpu>::open(rig.device, key);
  maker.tell("await");
  notify.raise(rig.stream);
  CHECK(maker.answer() == "ok");
}

TEST_CASE("waiting streams hold up no other, and see a word that the host stores", "[signal]") {
  const Rig<Cpu> rig;
  auto word = rig.upload(std::vector<std::uint64_t>{0});
  std::deque<Stream<Cpu>> waiting;
  for (int count = 0; count < 12; ++count)
    wait_value(waiting.emplace_back(rig.device), word, Until::equal, 1);
  auto data = rig.filled(1 << 18, 0);
  rig.stream.fill(data, 2);
  CHECK(rig.holds_only(data, 2));
  CHECK_FALSE(waiting.front().ready());
  std::atomic_ref{*word.data()} = 1;
  rig.device.synchronize();
}

TEST_CASE("shared memory has no file that /proc would open, and leaves none behind", "[sharing]") {
  const Rig<Cpu> rig;
  const std::size_t before = open_files();
  {
    const CpuWords words{rig.device, 1};
    CHECK(open_files("memfd:cannpp") == 0);
    words.allow(process_id(rig.device));
    const auto again = CpuWords::open(rig.device, words.key());
    CHECK(open_files() > before);
  }
  CHECK(open_files() == before);
}

TEST_CASE("a forked child inherits no shared memory, and no place on the list", "[sharing][fork]") {
  const Rig<Cpu> rig;
  const std::size_t before = open_files();
  std::optional<CpuWords> words{std::in_place, rig.device, 1};
  words->allow(process_id(rig.device));
  const std::string key = words->key();
  void* const address = words->data();

  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    const bool clean = ::msync(address, 1, MS_ASYNC) != 0 && open_files() == before;
    const Rig<Cpu> own;
    const std::string use = message_of([&] { own.stream.fill(*words, 1); });
    words.reset();
    const std::string open = message_of([&] { std::ignore = CpuWords::open(own.device, key); });
    ::_exit(clean && use.find("belongs to the parent") != std::string::npos &&
                    open.find("not on the allow list") != std::string::npos
                ? 0
                : 1);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(rig.holds_only(CpuWords::open(rig.device, key), 0));
}

}  // namespace cannpp::test::sharing
