#include "conformance/families/other_process.hpp"
#include "conformance/suite.hpp"

#include BACKEND_HEADER(signal)

#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

namespace cannpp::test::sharing {

namespace {

/// A wait that ended wrongly would do so at once, so a short look is enough to catch most.
template <Backend B>
void check_held(const Stream<B>& stream) {
  CHECK_THROWS_AS(stream.synchronize(std::chrono::milliseconds{3}), TimedOut);
}

}  // namespace

TEMPLATE_LIST_TEST_CASE("a stream waits until a word meets each condition", "[signal]", Backends) {
  struct Case {
    Until until;
    std::uint64_t value, not_yet, enough;
  };
  constexpr std::uint64_t high = std::uint64_t{1} << 40;
  const Rig<TestType> rig;
  const Stream consumer{rig.device};
  DeviceBuffer<std::uint64_t, TestType> word{rig.device, 1};
  for (const auto& [until, value, not_yet, enough] : {Case{Until::at_least, 5, 4, 6},
                                                      {Until::at_least, 1, UINT64_MAX, 1},
                                                      {Until::equal, high, 2 * high, high},
                                                      {Until::any_bit_set, high | 1, ~(high | 1), high},
                                                      {Until::any_bit_clear, high | 1, high | 1, ~high}}) {
    CAPTURE(until, value);
    auto data = rig.filled(16, 0);
    auto result = rig.filled(16, 0);
    write_value(rig.stream, word, not_yet);
    rig.stream.synchronize();
    wait_value(consumer, word, until, value);
    consumer.copy_async(data, result);
    check_held(consumer);
    rig.stream.fill(data, 1);
    write_value(rig.stream, word, enough);
    wait_value(consumer, word, until, value);  // A wait leaves the word as it is.
    consumer.synchronize();
    CHECK(rig.holds_only(result, 1));
    CHECK(rig.holds_only(word, enough));
  }
}

TEMPLATE_LIST_TEST_CASE("a wait keeps its word, and freeing memory does not wait for it", "[signal]",
                        Backends) {
  const Rig<TestType> rig;
  const Stream consumer{rig.device};
  std::optional word{rig.upload(std::vector<std::uint64_t>{0})};
  wait_value(consumer, *word, Until::equal, 1);
  std::ignore = rig.filled(1 << 16, 0);
  rig.device.trim_memory();
  const Gate gate{rig.stream};
  write_value(rig.stream, *word, 1);
  word.reset();
  const auto next = DeviceBuffer<std::uint64_t, TestType>{rig.device, 1};
  CHECK(rig.device.memory_stats().bytes_pending > 0);
  gate.open();
  consumer.synchronize();
}

TEMPLATE_LIST_TEST_CASE("mistakes with a word are refused", "[signal]", Backends) {
  const Rig<TestType> rig;
  auto words = rig.upload(std::vector<std::uint64_t>{0, 0});
  check_refused("write_value: word must be one element", [&] { write_value(rig.stream, words, 1); });
  check_refused("one element", [&] { wait_value(rig.stream, words.view({0}), Until::equal, 0); });
  check_refused("could never end", [&] { wait_value(rig.stream, words.view({1}), Until::any_bit_set, 0); });
  CHECK(rig.holds_only(words, 0));
  const Stream elsewhere{open_device<TestType>(1)};
  check_refused("word is on device 0", [&] { write_value(elsewhere, words.view({1}), 1); });
}

namespace {

template <HasNotifies B>
void check_notify(const Rig<B>& rig) {
  const Stream consumer{rig.device};
  std::optional<Notify<B>> notify{std::in_place, rig.device};
  auto data = rig.filled(16, 0);
  auto result = rig.filled(16, 0);

  notify->raise(rig.stream);
  notify->raise(rig.stream);
  rig.stream.synchronize();
  notify->wait(consumer);
  consumer.synchronize();

  notify->wait(consumer);  // The first wait has lowered it, however often it was raised.
  consumer.copy_async(data, result);
  const Gate gate{rig.stream};
  rig.stream.fill(data, 1);
  on_new_thread([&] {
    notify->raise(rig.stream);
    notify.reset();
  });
  check_held(consumer);
  gate.open();
  consumer.synchronize();
  CHECK(rig.holds_only(result, 1));

  Notify first{rig.device};
  const Notify second = std::move(first);
  check_refused("the notify was moved from",
                [&] { first.raise(consumer); });  // NOLINT(bugprone-use-after-move)
  const Stream elsewhere{open_device<B>(1)};
  check_refused("the notify is on device 0", [&] { second.wait(elsewhere); });
}

template <HasNotifies B>
void check_shared_notify(const Rig<B>& rig) {
  const OtherProcess other{open_device<B>(1).id()};
  std::string order;
  for (const Audience audience : {Audience::allow_list, Audience::any_process}) {
    const SharedNotify notify{rig.device, audience};
    notify.wait(rig.stream);
    order = "notify " + notify.key();
    if (audience == Audience::allow_list) {
      CHECK_THAT(other.ask(order), ContainsSubstring("not on the allow list"));
      notify.allow(other.id());
    }
    CHECK(other.ask(order) == "ok");
    check_held(rig.stream);
    other.ask("raise");
    other.ask("close");
    rig.stream.synchronize();
  }
  CHECK_THAT(other.ask(order), ContainsSubstring("stale"));
}

}  // namespace

TEMPLATE_LIST_TEST_CASE("a notify releases one wait, in this process or another", "[signal]", Backends) {
  if constexpr (HasNotifies<TestType>) {
    const Rig<TestType> rig;
    check_notify(rig);
    check_shared_notify(rig);
  } else {
    SKIP(TestType::name << " has no notifies");
  }
}

}  // namespace cannpp::test::sharing
