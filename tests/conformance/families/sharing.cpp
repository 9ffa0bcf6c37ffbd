#include "conformance/families/other_process.hpp"
#include "conformance/suite.hpp"

#include BACKEND_HEADER(sharing)
#include BACKEND_HEADER(signal)

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace cannpp::test::sharing {

template <class B>
using Words = SharedBuffer<std::uint64_t, B>;

TEMPLATE_LIST_TEST_CASE("a key opens memory only for those on its allow list", "[sharing]", Backends) {
  const Rig<TestType> rig;
  const OtherProcess guest;
  const OtherProcess stranger;
  const auto check_list = [&](const auto& shared, const std::string& verb, auto& words) {
    const std::string order = verb + shared.key();
    rig.stream.fill(words, 7);
    rig.stream.synchronize();
    CHECK_THAT(guest.ask(order), ContainsSubstring("not on the allow list"));
    shared.allow(guest.id());
    CHECK_THAT(stranger.ask(order), ContainsSubstring("not on the allow list"));
    REQUIRE(guest.ask(order) == "ok");
    CHECK(guest.ask(order) == "ok");  // While it still has the first.
    CHECK(guest.ask("size") == std::to_string(words.size()));
    CHECK(guest.ask("read 4") == "7");
    CHECK(guest.ask("write 3 9") == "ok");
    CHECK(rig.download(words.view({3}, 2)) == std::vector<std::uint64_t>{7, 9, 7});
    guest.ask("close");
  };

  Words<TestType> buffer{rig.device, 5};
  CHECK(rig.holds_only(buffer, 0));
  check_list(buffer, "buffer ", buffer);

  const PhysicalMemory memory{rig.device, 40};
  auto mapped = map_memory<std::uint64_t>(rig.device, {memory});
  check_list(memory, "memory ", mapped);
}

TEMPLATE_LIST_TEST_CASE("a key for any process lasts as long as its maker's object", "[sharing]", Backends) {
  const Rig<TestType> rig;
  const OtherProcess other;
  std::vector<std::string> orders;
  {
    const Words<TestType> empty{rig.device, 0, Audience::any_process};
    const PhysicalMemory memory{rig.device, 1, Audience::any_process};
    orders = {"memory " + memory.key(), "buffer " + empty.key()};
    for (const std::string& order : orders) CHECK(other.ask(order) == "ok");
    CHECK(other.ask("size") == "0");
    other.ask("close");
    check_refused("has no allow list", [&] { empty.allow(other.id()); });
  }
  for (const std::string& order : orders) CHECK_THAT(other.ask(order), ContainsSubstring("stale"));
}

TEMPLATE_LIST_TEST_CASE("a key survives being saved, and a damaged one is refused", "[sharing]", Backends) {
  using Buffer = Words<TestType>;
  const Rig<TestType> rig;
  OtherProcess maker;
  const std::string key = maker.ask("make_buffer");
  maker.ask("write 0 5");
  for (const std::string& saved : {key, key + "\n", key + "\r\n", " \t" + key + "  \n\n",
                                   "\xEF\xBB\xBF" + key, key + std::string(9, '\0')}) {
    const auto buffer = Buffer::open(rig.device, saved);
    CHECK(rig.download(buffer) == std::vector<std::uint64_t>{5, 0, 0, 0, 0, 0, 0, 0});
    CHECK(buffer.key() == key);
    check_refused("only the process that made", [&] { buffer.allow(1); });
  }

  const auto refuses = [&](const std::string& text, const std::string& cause) {
    const std::string message = message_of([&] { std::ignore = Buffer::open(rig.device, text); });
    CHECK_THAT(message, ContainsSubstring("SharedBuffer::open: the key is " + cause));
  };
  refuses(" \n", "empty");
  refuses(key + "\n" + key, "malformed");
  refuses(key + std::string(1 << 20, '0'), "malformed");
  for (std::size_t place = 1; place < key.size(); ++place) {
    refuses(key.substr(0, place), "malformed");
    refuses(std::string{key}.replace(place, 1, key[place] == '1' ? "2" : "1"), "malformed");
  }
  check_refused("is for a SharedBuffer.uint64",
                [&] { std::ignore = SharedBuffer<double, TestType>::open(rig.device, key); });
  check_refused("not for a PhysicalMemory",
                [&] { std::ignore = PhysicalMemory<TestType>::open(rig.device, key); });
  maker.kill();
  check_refused("stale", [&] { std::ignore = Buffer::open(rig.device, key); });
}

TEMPLATE_LIST_TEST_CASE("pieces of physical memory lie end to end", "[sharing]", Backends) {
  using Memory = PhysicalMemory<TestType>;
  const Rig<TestType> rig;
  const std::size_t granule = Memory::granularity(rig.device);
  const Memory first{rig.device, 1};
  const Memory second{rig.device, granule + 1};
  CHECK(first.size_bytes() == granule);
  CHECK(second.size_bytes() == 2 * granule);

  auto both = map_memory<std::uint8_t>(rig.device, {first, second});
  auto swapped = map_memory<std::uint8_t>(rig.device, {second, first});
  CHECK(both.size() == 3 * granule);
  rig.stream.copy(std::vector<std::uint8_t>{1, 2}, both.view({2}, granule - 1));
  CHECK(rig.holds_only(swapped.view({1}, 3 * granule - 1), 1));
  CHECK(rig.holds_only(swapped.view({1}), 2));
}

TEMPLATE_LIST_TEST_CASE("queued work keeps shared memory alive", "[sharing]", Backends) {
  const Rig<TestType> rig;
  auto result = rig.filled(64, 0);
  const Gate gate{rig.stream};
  {
    std::optional<SharedBuffer<float, TestType>> buffer{std::in_place, rig.device, 64};
    auto mapped = map_memory<float>(rig.device, {PhysicalMemory{rig.device, 256}});
    std::ignore = buffer->key();
    rig.stream.fill(*buffer, 3);
    rig.stream.copy_async(*buffer, mapped.view({64}));
    rig.stream.copy_async(mapped.view({64}), result);
    on_new_thread([&] { buffer.reset(); });
    std::ignore =
        map_memory<float>(rig.device, {PhysicalMemory{rig.device, 1}});  // Must not wait for the gate.
  }
  gate.open();
  on_new_thread([&] { rig.stream.synchronize(); });
  CHECK(rig.holds_only(result, 3));
}

TEMPLATE_LIST_TEST_CASE("mistakes with shared memory are refused", "[sharing]", Backends) {
  using Memory = PhysicalMemory<TestType>;
  const Rig<TestType> rig;
  const auto map = [&](const std::vector<Memory>& pieces) {
    std::ignore = map_memory<float>(rig.device, pieces);
  };
  check_refused("the count is -1", [&] { Words<TestType>{rig.device, -1}; });
  CHECK_THROWS_AS(Words<TestType>(rig.device, SIZE_MAX / 4), OutOfMemory);
  CHECK_THROWS_AS(Memory(rig.device, SIZE_MAX), OutOfMemory);
  check_refused("the size is 0", [&] { Memory{rig.device, 0}; });
  check_refused("no piece", [&] { map({}); });

  Memory memory{rig.device, 1};
  Words<TestType> buffer{rig.device, 1};
  check_refused("0 is not a process id", [&] { buffer.allow(0); });
  const auto moved = std::pair{std::move(buffer), std::move(memory)};
  // NOLINTBEGIN(bugprone-use-after-move)
  check_refused("moved from", [&] { std::ignore = buffer.key(); });
  check_refused("moved from", [&] { rig.stream.fill(buffer, 0); });
  check_refused("moved from", [&] { map({memory}); });
  // NOLINTEND(bugprone-use-after-move)
  const Device<TestType> second = open_device<TestType>(1);
  check_refused("piece 1 is on device 1", [&] { map({moved.second, Memory{second, 1}}); });
}

TEMPLATE_LIST_TEST_CASE("two processes take turns through a shared word", "[sharing][signal]", Backends) {
  const Rig<TestType> rig;
  const OtherProcess other;
  Words<TestType> words{rig.device, 3, Audience::any_process};
  REQUIRE(other.ask("buffer " + words.key()) == "ok");
  wait_value(rig.stream, words.view({1}), Until::equal, 1);
  rig.stream.fill(words.view({1}, 2), 42);
  write_value(rig.stream, words.view({1}, 1), 1);
  CHECK(other.ask("read 2") == "0");
  other.ask("write 0 1");
  CHECK(other.ask("wait 1 1") == "ok");
  CHECK(other.ask("read 2") == "42");
  other.ask("close");
  rig.stream.synchronize();
}

}  // namespace cannpp::test::sharing
