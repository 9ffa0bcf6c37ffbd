// Callables as kernels, the debug-kernel option, and what is particular to shared objects.

#include "conformance/suite.hpp"

#include <cannpp/cpu/callback.hpp>
#include <cannpp/cpu/graph.hpp>
#include <cannpp/cpu/kernel.hpp>

#include "support/kernel_files.hpp"

#include <array>
#include <atomic>
#include <span>
#include <stdexcept>

namespace cannpp::test::kernel {

using Floats = DeviceBuffer<float, Cpu>;

template <class Function, class... Memory>
constexpr bool launches = requires(Stream<Cpu> stream, Function function, Memory... memory) {
  cpu::launch(stream, "name", 1, function, memory...);
};
template <class Memory>
constexpr bool is_writable = requires(Memory& memory) { writing("y", memory); };
using Writer = void (*)(cpu::Block, std::span<float>);
static_assert(launches<Writer, KernelMemory<float, Cpu>> &&
              !launches<Writer, KernelMemory<const float, Cpu>> &&
              !launches<Writer, KernelMemory<int, Cpu>> && !launches<Writer, TensorView<float, Cpu>>);
static_assert(is_writable<Floats> && !is_writable<const Floats> &&
              !is_writable<TensorView<const float, Cpu>> && !is_writable<HostBuffer<float, Cpu>> &&
              !is_writable<std::vector<float>>);

TEST_CASE("a callable runs once per block, and the stream owns it and its memory", "[kernel]") {
  const std::size_t blocks = GENERATE(1U, 7U, 5000U);
  const Rig<Cpu> rig;
  auto y = rig.filled(1001, 1);
  std::array<float, 1001> table{};
  count_up(table, 0.0F);
  std::thread::id released_on;
  std::shared_ptr<void> token{nullptr, [&](void*) { released_on = std::this_thread::get_id(); }};
  auto kernel = [table, move_only = std::make_unique<float>(1), token = std::move(token)](
                    cpu::Block block, std::span<const float> x, std::span<float> sum) {
    const auto [begin, end] = block.range(sum.size());
    for (std::size_t i = begin; i < end; ++i) sum[i] += x[i] + table[i] + *move_only;
  };
  std::optional x{rig.filled(1001, 2)};

  const Gate gate{rig.stream};
  cpu::launch(rig.stream, "sum", blocks, std::move(kernel), reading("x", *x), updating("y", y));
  x.reset();
  CHECK(rig.device.memory_stats().bytes_pending > 0);
  gate.open();
  std::vector<float> expected(1001);
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = static_cast<float>(4 + i);
  CHECK(rig.download(y) == expected);
  CHECK(released_on == std::this_thread::get_id());
}

TEST_CASE("captures do not pile up in a loop that never synchronises", "[kernel]") {
  const Rig<Cpu> rig;
  const auto token = std::make_shared<int>();
  long most = 0;
  for (int call = 0; call < 6000; ++call) {
    cpu::launch(rig.stream, "idle", 1, [token](cpu::Block) {});
    most = std::max(most, token.use_count());
  }
  CHECK(most < 3000);
}

TEST_CASE("a kernel uses as many threads as its limit allows, and no more", "[kernel]") {
  const int cores = GENERATE(1, 3, 8);
  const Rig<Cpu> rig;
  std::atomic<int> running{0};
  std::atomic<bool> exceeded{false};
  Signal all_running;
  const auto kernel = [&](cpu::Block) {
    const int now = ++running;
    if (now == cores) all_running.raise();
    if (now > cores) exceeded = true;
    all_running.wait();
    std::this_thread::yield();
    --running;
  };
  {
    const Gate gate{rig.stream};
    const ResLimitScope limit{rig.stream, {.vector_cores = cores}};
    cpu::launch(rig.stream, "count", 500, kernel);
  }
  all_running.wait();  // With no help from this thread.
  rig.stream.synchronize();
  CHECK_FALSE(exceeded);
}

TEST_CASE("what a kernel throws fails its stream once", "[kernel]") {
  const Rig<Cpu> rig;
  auto y = rig.filled(4, 0);
  const int line = __LINE__ + 1;
  cpu::launch(rig.stream, "thrower", 100, [](cpu::Block) { throw std::out_of_range{"no such row"}; });
  rig.stream.fill(y, 1);
  try {
    rig.device.synchronize();
    FAIL("nothing was thrown");
  } catch (const AsyncError& error) {
    CHECK_THAT(error.what(), ContainsSubstring("kernel thrower") && ContainsSubstring("no such row") &&
                                 ContainsSubstring("kernel_on_cpu.cpp:" + std::to_string(line)));
    CHECK_THROWS_AS(std::rethrow_if_nested(error), std::out_of_range);
  }
  CHECK(rig.holds_only(y, 0));

  cpu::launch(rig.stream, "reentrant", 1, [&](cpu::Block) { rig.stream.synchronize(); });
  CHECK_THAT(message_of<AsyncError>([&] { rig.stream.synchronize(); }), ContainsSubstring("may not call"));
  CHECK_NOTHROW(rig.stream.synchronize());
}

TEST_CASE("a stream that proceeds reports a kernel's failure too, and the callback hears of it once",
          "[kernel]") {
  const Rig<Cpu> rig;
  const Stream<Cpu> proceeding{rig.device, FailureMode::proceed};
  auto y = rig.filled(4, 0);
  std::atomic<int> heard{0};
  const FailureCallback callback{rig.device, [&](const Failure& failure) { heard += failure.code; }};
  std::array<Signal, 2> started;
  cpu::launch(proceeding, "both_throw", 2, [&](cpu::Block block) {
    started[block.index].raise();
    started[1 - block.index].wait();
    throw Error{"coded", 7};
  });
  proceeding.fill(y, 1);
  CHECK_THAT(message_of<AsyncError>([&] { proceeding.synchronize(); }),
             ContainsSubstring("kernel both_throw"));
  CHECK(heard == 7);
  CHECK(rig.holds_only(y, 1));
  CHECK_NOTHROW(proceeding.synchronize());
}

TEST_CASE("a graph owns a callable, and each replay reports its own failure", "[kernel]") {
  const Rig<Cpu> rig;
  const Stream<Cpu> proceeding{rig.device, FailureMode::proceed};
  Capture capture{rig.stream};
  cpu::launch(rig.stream, "counter", 50, [replays = std::make_unique<int>()](cpu::Block block) {
    if (block.index == 0 && ++*replays != 3) refuse("replay {}", *replays);
  });
  const Graph graph = capture.end();
  for (const auto& [stream, text] :
       {std::pair{&proceeding, "replay 1"}, std::pair{&rig.stream, "replay 2"}}) {
    graph.replay(*stream);
    CHECK_THAT(message_of<AsyncError>([failed = stream] { failed->synchronize(); }), ContainsSubstring(text));
  }
  graph.replay(rig.stream);
  CHECK_NOTHROW(rig.device.synchronize());
}

TEST_CASE("observers see a kernel's name and how it uses its memory", "[kernel]") {
  struct Spy final : detail::Observer<Cpu> {
    void before(const detail::StreamLease<Cpu>& /*lease*/, const detail::Work<Cpu>& work) override {
      if (work.kind == WorkKind::kernel) seen += work.site.name;
      for (const auto& operand : work.operands) {
        seen += fmt::format(" {} {}", operand.access == Access::write ? "writes" : "reads", operand.name);
      }
    }

    std::string seen;
  };
  const Rig<Cpu> rig;
  auto memory = rig.filled(3, 0);
  const auto spy = std::make_shared<Spy>();
  auto& observers = detail::Internals::of(rig.device)->observers;
  observers.add(spy);
  cpu::launch(
      rig.stream, "k", 1, [](auto...) {}, reading("a", memory.view({1})), writing("b", memory.view({1}, 1)),
      updating("c", memory.view({1}, 2)));
  observers.remove(spy);
  CHECK(spy->seen == "k reads a writes b reads c writes c");
}

struct DebugKernels {
  DebugKernels() { set_process_option<Cpu>(ProcessOption::debug_kernel, true); }
  DebugKernels(const DebugKernels&) = delete;
  DebugKernels& operator=(const DebugKernels&) = delete;
  ~DebugKernels() { set_process_option<Cpu>(ProcessOption::debug_kernel, false); }
};

TEST_CASE("the debug option finds a write outside an argument, and keeps it from the neighbours",
          "[kernel]") {
  const Rig<Cpu> rig;
  auto memory = rig.filled(30, 3);
  const auto x = memory.view({10});
  const auto y = memory.view({10}, 11);
  const auto mix = mix_of(KernelBinary{rig.device, binary_path()});
  const DebugKernels debug;
  const auto failure = [&] { return message_of<AsyncError>([&] { rig.stream.synchronize(); }); };

  const std::vector<std::pair<std::ptrdiff_t, std::string>> strays{
      {10, "past the end of y, to element 10 of 10"},
      {16000, "past the end of y, to element 16000 of 10"},
      {-1, "before the start of y, to element -1 of 10"},
      {-16000, "before the start of y, to element -16000 of 10"}};
  for (const auto& stray : strays) {
    const auto copy = [at = stray.first](cpu::Block, std::span<const float> from, std::span<float> to) {
      to[0] = 0;
      *(to.data() + at) = *(from.data() + at);
    };
    cpu::launch(rig.stream, "stray", 1, copy, reading("x", x), writing("y", y));
    CHECK_THAT(failure(), ContainsSubstring("kernel stray") && ContainsSubstring(stray.second));
  }
  const auto scribble = [](cpu::Block, std::span<const float> from) { const_cast<float&>(from[2]) = 0; };
  cpu::launch(rig.stream, "scribble", 1, scribble, reading("x", x));
  CHECK_THAT(failure(), ContainsSubstring("write to x"));
  mix.launch(rig.stream, {4}, 1, 0, 11, reading("x", x), updating("y", y));
  CHECK_THAT(failure(), ContainsSubstring("kernel mix") && ContainsSubstring("past the end of y"));
  CHECK(rig.holds_only(memory, 3));

  // A correct kernel sees what it would without the option: one memory where two arguments are one.
  const auto in_place = [](cpu::Block block, std::span<const float> from, std::span<float> to,
                           std::span<float>) {
    to[block.index] = 4;
    to[block.index] += from[block.index];
  };
  cpu::launch(rig.stream, "in_place", 10, in_place, reading("x", y), writing("y", y),
              writing("empty", Floats{rig.device, 0}));
  mix.launch(rig.stream, {4}, 2, 1, 10, reading("x", x), updating("y", y));
  CHECK(rig.holds_only(y, 15));
  CHECK(rig.holds_only(x, 3));
}

TEST_CASE("a shared object is the file of that moment, and its failure outlives it", "[kernel]") {
  const Rig<Cpu> rig;
  const ScratchFolder folder;
  std::string contents = binary_contents();
  const auto failure_of = [&](const std::string& file) {
    KernelBinary{rig.device, file}.function("fail").launch(rig.stream, {2});
    return message_of<AsyncError>([&] { rig.stream.synchronize(); });
  };
  const std::string file = folder.write("kernels.so", contents);
  CHECK_THAT(failure_of(file), ContainsSubstring("kernel fail") && ContainsSubstring("revision 1"));
  CHECK_FALSE(is_mapped(file));

  const KernelBinary old{rig.device, file};
  CHECK(KernelBinary{rig.device, file}.native() == old.native());
  contents.replace(contents.find("revision 1"), 10, "revision 2");
  CHECK_THAT(failure_of(folder.write("kernels.so", contents)), ContainsSubstring("revision 2"));

  CHECK_THAT(message_of([&] { failure_of(folder.write("$LIB.so", contents)); }), ContainsSubstring("expand"));
  CHECK_THAT(message_of([&] {
               std::ignore = old.function<float, std::uint8_t, std::uint16_t, float*, float*>("mix");
             }),
             ContainsSubstring("takes (float32, uint8, uint16, const float32*, float32*), not"));
}

TEST_CASE("work on another library's stream keeps the binary's device open", "[kernel]") {
  const bool replayed = GENERATE(false, true);
  // A library with hidden visibility has a state of its own for each device.
  const bool inherited = false;
  auto foreign = std::make_shared<detail::DeviceState<Cpu>>(0, inherited);
  const std::weak_ptr<const void> watched = foreign;
  const Rig<Cpu> rig;
  auto y = rig.filled(4, 3);

  const Gate gate{rig.stream};
  {
    const auto device = detail::Internals::make<Device<Cpu>>(std::move(foreign));
    const auto mix = mix_of(KernelBinary{device, binary_path()});
    const Stream<Cpu> own{device};
    Capture capture{own};
    mix.launch(replayed ? own : rig.stream, {2}, 2, 1, 4, reading("x", y), updating("y", y));
    if (replayed) capture.end().replay(rig.stream);
  }
  CHECK_FALSE(watched.expired());
  gate.open();
  CHECK(rig.holds_only(y, 10));
  CHECK(watched.expired());
}

}  // namespace cannpp::test::kernel
