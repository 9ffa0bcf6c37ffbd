// The Checker with notifies, value waits and shared memory. What it does there depends on no backend.

#include "conformance/suite.hpp"
#include "support/happens_before.hpp"
#include "support/hazards.hpp"

#include <cannpp/cpu/sharing.hpp>
#include <cannpp/cpu/signal.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace cannpp::test::checker_signals {

/// Makes up one run of four streams with at most one mistake, and queues its steps in another order, so that
/// waits come before their raises.
class Shuffled {
 public:
  Shuffled(const Device<Cpu>& device, unsigned seed) : device_{device}, random_{seed} {
    while (streams_.size() < steps_.size()) streams_.emplace_back(device);
    streams_[0].fill(counters_, 0);
    streams_[0].synchronize();
    const bool may_err = seed % 2 == 0;
    for (int step = 0; step < 40; ++step) {
      const std::size_t stream = below(4);
      below(2) == 0 ? add_use(stream, may_err && !mistaken && step > 20) : add_signal(stream);
    }
  }

  bool mistaken = false;

  void run() {
    while (left_ > 0) {
      auto& steps = steps_[below(4)];
      for (std::size_t burst = below(12); burst > 0 && !steps.empty() && steps.front()(); --burst, --left_) {
        steps.pop_front();
      }
    }
    device_.synchronize();
  }

 private:
  using Step = std::function<bool()>;  // False if it cannot be queued yet.

  struct Raised {
    HappensBefore::Node node;
    std::function<bool(const Stream<Cpu>&)> wait;
  };

  std::size_t below(std::size_t limit) { return random_() % limit; }

  void add(std::size_t stream, Step step) {
    steps_[stream].push_back(std::move(step));
    ++left_;
  }

  void add_use(std::size_t stream, bool may_err) {
    const std::size_t offset = below(7);
    std::vector<HappensBefore::Touch> reads;
    std::vector<HappensBefore::Touch> writes;
    (below(2) == 0 ? reads : writes).push_back({memory_, {offset, offset + 1}});
    if (oracle_.races(stream, reads, writes) || oracle_.reads_unwritten(reads)) {
      if (!may_err) return;
      mistaken = true;
    }
    oracle_.add_work(stream, reads, writes);
    const auto declare = reads.empty() ? declare_write<Cpu> : declare_read<Cpu>;
    add(stream, [=, this] { return declare(streams_[stream], data_.view({2}, offset)), true; });
  }

  void add_signal(std::size_t index) {
    const Stream<Cpu>& stream = streams_[index];
    if (!raised_.empty() && below(2) == 0) {
      std::swap(raised_[below(raised_.size())], raised_.back());
      oracle_.stream_waits_for(index, raised_.back().node);
      add(index, [&stream, wait = raised_.back().wait] { return wait(stream); });
      return raised_.pop_back();
    }
    Raised& raised = raised_.emplace_back(Raised{oracle_.mark(index), {}});
    if (const std::size_t kind = below(3); kind == 0) {
      const auto notify = std::make_shared<Notify<Cpu>>(device_);
      add(index, [&stream, notify] { return notify->raise(stream), true; });
      raised.wait = [notify](const Stream<Cpu>& waiter) { return notify->wait(waiter), true; };
    } else if (kind == 1) {
      const auto word = counters_.view({1}, index);
      const std::uint64_t count = ++counts_[index];
      add(index, [&stream, word, count] { return write_value(stream, word, count), true; });
      raised.wait = [word, count](const Stream<Cpu>& waiter) {
        return wait_value(waiter, word, Until::at_least, count), true;
      };
    } else {
      const auto event = std::make_shared<std::optional<Event<Cpu>>>();
      add(index, [&stream, event] { return stream.record(event->emplace(stream.device())), true; });
      raised.wait = [event](const Stream<Cpu>& waiter) { return *event && (waiter.wait(**event), true); };
    }
  }

  const Device<Cpu>& device_;
  std::mt19937 random_;
  HappensBefore oracle_;
  std::size_t memory_ = oracle_.add_memory(8);
  DeviceBuffer<float, Cpu> data_{device_, 8};
  DeviceBuffer<std::uint64_t, Cpu> counters_{device_, 4};
  std::array<std::uint64_t, 4> counts_{};
  std::vector<Raised> raised_;
  std::array<std::deque<Step>, 4> steps_;
  std::size_t left_ = 0;
  std::vector<Stream<Cpu>> streams_;
};

TEST_CASE("the Checker agrees with brute force when waits come before their raises", "[checker]") {
  const Device<Cpu> device{0};
  bool reported = false;
  const Checker checker{device, [&](const Hazard&) { reported = true; }};
  int mistaken = 0;
  for (unsigned seed = 0; seed < 500; ++seed) {
    Shuffled program{device, seed};
    program.run();
    if (std::exchange(reported, false) != program.mistaken) FAIL("seed " << seed);
    mistaken += program.mistaken ? 1 : 0;
  }
  CHECK(mistaken > 200);
}

TEST_CASE("a race behind an open wait is thrown by the next wait of the host", "[checker]") {
  const ReportedErrors reported;
  for (const bool synchronises : {true, false}) {
    CheckedRig<Cpu> rig;
    const Notify notify{rig.device};
    const Stream third{rig.device};
    notify.wait(rig.b);
    declare_read(rig.b, rig.x);
    declare_write(third, rig.x);
    notify.raise(rig.a);  // To refuse this would leave the stream waiting for ever.
    if (synchronises) expect_race([&] { rig.b.synchronize(); });
  }
  const std::vector<std::string> at_the_end = ReportedErrors::take();
  REQUIRE(at_the_end.size() == 1);
  CHECK_THAT(at_the_end[0], ContainsSubstring("race on"));
}

TEST_CASE("raises of a notify do not add up", "[checker]") {
  CheckedRig<Cpu> rig;
  const Notify notify{rig.device};
  notify.raise(rig.a);
  notify.raise(rig.a);
  rig.a.synchronize();
  notify.wait(rig.b);
  rig.b.synchronize();

  notify.wait(rig.b);
  declare_read(rig.b, rig.x);
  declare_write(rig.a, rig.x);
  notify.raise(rig.a);
  rig.b.synchronize();

  notify.raise(rig.a);
  declare_write(rig.a, rig.x);
  notify.raise(rig.a);
  notify.wait(rig.b);
  expect_race([&] { declare_read(rig.b, rig.x); });
}

TEST_CASE("a value wait comes after what every fitting value comes after", "[checker]") {
  CheckedRig<Cpu> rig;
  DeviceBuffer<std::uint64_t, Cpu> word{rig.device, 1};
  expect_hazard({"nothing wrote", "reads word"}, [&] { wait_value(rig.b, word, Until::equal, 1); });
  rig.a.fill(word, 0);
  expect_race([&] { write_value(rig.b, word, 1); });

  write_value(rig.a, word, 1);
  declare_write(rig.a, rig.x);
  write_value(rig.a, word, 2);
  wait_value(rig.b, word, Until::at_least, 1);
  expect_race([&] { declare_read(rig.b, rig.x); });
  wait_value(rig.b, word, Until::at_least, 2);
  declare_read(rig.b, rig.x);

  // Once it is reset, the old values satisfy nothing.
  rig.b.fill(word, 0);
  rig.b.synchronize();
  wait_value(rig.b, word, Until::at_least, 1);
  declare_read(rig.b, rig.x);
  declare_write(rig.a, rig.x);
  write_value(rig.a, word, 1);
  rig.b.synchronize();
}

TEST_CASE("a wait that is satisfied out of sight raises no false alarm", "[checker]") {
  CheckedRig<Cpu> rig;
  auto words = rig.zeros<std::uint64_t>(2);
  const Stream third{rig.device};
  const Notify notify{rig.device};

  // Which of the two waits to give up on matters.
  notify.wait(third);
  declare_write(third, rig.x);
  wait_value(rig.b, words.view({1}), Until::equal, 1);
  declare_write(rig.b, rig.x);
  notify.raise(rig.b);
  std::atomic_ref{*words.data()}.store(1);
  third.synchronize();

  declare_write(rig.a, rig.x.view({32}));
  rig.a.copy_async(words.view({1}), words.view({1}, 1));
  wait_value(rig.b, words.view({1}, 1), Until::equal, 1);
  declare_read(rig.b, rig.x);
  declare_write(third, rig.x.view({1}, 32));
  expect_hazard({"race on bytes [128, 132)", "on stream 3"}, [&] { rig.b.synchronize(); });
}

TEST_CASE("streams may take turns, starting from a word's first contents", "[checker]") {
  for (const int variant : {0, 1, 2, 3, 4, 5, 6, 7}) {
    const bool filled = (variant & 1) != 0;
    const bool consumer_first = (variant & 2) != 0;
    INFO("variant " << variant);
    CheckedRig<Cpu> rig;
    auto flag = rig.zeros<std::uint64_t>(1);
    if (!filled) rig.a.copy(std::vector<std::uint64_t>{0}, flag);
    DeviceBuffer<float, Cpu> slot{rig.device, 4};
    for (int turn = 0; turn < 6; ++turn) {
      const bool consumes = (turn % 2 == 0) == consumer_first;
      const Stream<Cpu>& stream = consumes ? rig.b : rig.a;
      wait_value(stream, flag, Until::equal, consumes ? 1 : 0);
      consumes ? declare_read(stream, slot) : declare_write(stream, slot);
      write_value(stream, flag, consumes ? 0 : 1);
    }
    CHECK_NOTHROW(((variant & 4) != 0 ? rig.a : rig.b).synchronize());
    CHECK_NOTHROW(rig.device.synchronize());
  }
}

TEST_CASE("a wait that a fill has satisfied comes after that fill alone", "[checker]") {
  CheckedRig<Cpu> rig;
  auto count = rig.zeros<std::uint64_t>(1);
  declare_write(rig.a, rig.x);
  write_value(rig.a, count, 1);
  wait_value(rig.b, count, Until::at_least, 0);  // One too few.
  expect_race([&] { declare_read(rig.b, rig.x); });

  rig.a.fill(count, 2);
  wait_value(rig.b, count, Until::at_least, 2);
  declare_read(rig.b, rig.x);
  expect_race([&] { declare_write(rig.a, rig.x); });
}

TEST_CASE("to poll a stream does not end its open wait", "[checker]") {
  CheckedRig<Cpu> rig;
  const Notify notify{rig.device};
  notify.wait(rig.b);
  declare_read(rig.b, rig.x);
  int polls = 0;
  while (polls < 20'000 && !rig.b.ready()) ++polls;
  CHECK(polls == 20'000);
  CHECK_NOTHROW(declare_write(rig.a, rig.x));
  notify.raise(rig.a);
  rig.b.synchronize();
}

TEST_CASE("the Checker holds only so much work behind an open wait", "[checker]") {
  CheckedRig<Cpu> rig;
  const Notify notify{rig.device};
  notify.wait(rig.b);
  for (int call = 0; call < 16'384; ++call) declare_read(rig.b, rig.x);
  const std::shared_ptr<void> raise_at_the_end{nullptr, [&](void*) { notify.raise(rig.a); }};
  expect_race([&] { declare_write(rig.a, rig.x); });
}

TEST_CASE("physical memory is one memory at all its addresses", "[checker]") {
  const CheckedRig<Cpu> rig;
  const PhysicalMemory one{rig.device, 1, Audience::any_process};
  const PhysicalMemory two{rig.device, 1};
  const std::size_t piece = one.size_bytes();
  auto both = map_memory<char>(rig.device, {two, one});
  auto imported = map_memory<char>(rig.device, {PhysicalMemory<Cpu>::open(rig.device, one.key())});
  declare_read(rig.a, imported.view({1}, 50));
  declare_write(rig.a, both.strided_view({8}, {2}, piece - 8));
  declare_write(rig.b, imported.strided_view({8}, {2}, 1));
  declare_write(rig.b, map_memory<char>(rig.device, {two}).view({1}, piece - 1));
  expect_hazard({"race on bytes [6, 7) of the DeviceBuffer allocated at " + here(-5)},
                [&] { declare_read(rig.b, imported.view({4}, 5)); });

  SharedBuffer<float, Cpu> shared{rig.device, 4, Audience::any_process};
  declare_write(rig.a, shared);
  expect_race([&] { declare_read(rig.b, SharedBuffer<float, Cpu>::open(rig.device, shared.key())); });
}

}  // namespace cannpp::test::checker_signals
