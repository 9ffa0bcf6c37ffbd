// The dump: what it saves, and that it changes nothing for the program that it watches.

#include "conformance/suite.hpp"
#include "observe/full_disk.hpp"
#include "observe/scratch_folder.hpp"

#include BACKEND_HEADER(graph)

#include <cannpp/dump.hpp>

#include <chrono>
#include <map>
#include <optional>
#include <stdexcept>

namespace cannpp::test::dump {

using namespace std::chrono_literals;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

/// Keeps each tensor under a name such as "0 in ur".
struct Kept : std::map<std::string, Floats> {
  std::function<void(const DumpedTensor&)> callback() {
    return [this](const DumpedTensor& tensor) {
      const auto values = tensor.values<float>();
      emplace(fmt::format("{} {} {}", tensor.call, tensor.output ? "out" : "in", tensor.argument),
              Floats(values.begin(), values.end()));
    };
  }
};

/// u = 1+2i and v = i, so that each `turn` of u in place gives another value.
template <Backend B>
struct Bench : Rig<B> {
  void turn(const Stream<B>& on) {
    const auto at = [&](std::size_t index) { return planes.view({1}, index); };
    run<ComplexMul<float>>(on, {at(0), at(1), at(2), at(3), at(0), at(1)});
  }
  void turn() { turn(this->stream); }
  void show(const TensorView<float, B>& view) const {
    this->stream.submit_native({view}, {}, [](auto) {});
  }

  DeviceBuffer<float, B> planes = this->upload({1, 2, 0, 1});
};

TEMPLATE_LIST_TEST_CASE("inputs are dumped as they were before a call in place", "[dump]", Backends) {
  Bench<TestType> rig;
  Kept kept;
  const Dump dump{rig.device, kept.callback(), {.only = [](auto name) { return name == "ComplexMul"; }}};
  const Gate gate{rig.stream};
  rig.turn();
  rig.show(rig.planes);
  rig.turn();
  rig.stream.fill(rig.planes, 7);
  rig.planes = DeviceBuffer<float, TestType>{rig.device, 4};
  CHECK_THROWS_AS(dump.flush(1ms), TimedOut);
  gate.open();

  CHECK(dump.flush() == DumpCounts{.dumped = 12});
  CHECK(kept == std::map<std::string, Floats>{{"0 in ur", {1}},
                                              {"0 in ui", {2}},
                                              {"0 in vr", {0}},
                                              {"0 in vi", {1}},
                                              {"0 out wr", {-2}},
                                              {"0 out wi", {1}},
                                              {"1 in ur", {-2}},
                                              {"1 in ui", {1}},
                                              {"1 in vr", {0}},
                                              {"1 in vi", {1}},
                                              {"1 out wr", {-1}},
                                              {"1 out wi", {-2}}});
}

TEMPLATE_LIST_TEST_CASE("a view of any layout is dumped in row-major order, at its own cost", "[dump]",
                        Backends) {
  const Bench<TestType> rig;
  Floats indices(100'000);
  count_up(indices, 0.0F);
  auto buffer = rig.upload(indices);
  const std::vector<std::tuple<Shape, Shape, Floats>> cases{
      {{2, 2}, {5, 1}, {0, 1, 5, 6}},
      {{2, 3}, {1, 2}, {0, 2, 4, 1, 3, 5}},
      {{2, 2, 2}, {0, 3, 0}, {0, 0, 3, 3, 0, 0, 3, 3}},
      {{3}, {40'001}, {0, 40'001, 80'002}},
      {{2, 2, 2}, {30'000, 3, 60'001}, {0, 60'001, 3, 60'004, 30'000, 90'001, 30'003, 90'004}},
      {{3, 2}, {1, 1}, {0, 1, 1, 2, 2, 3}},
      {{}, {}, {0}},
      {{3, 0}, {7, 1}, {}}};
  Kept kept;
  const Dump dump{rig.device, kept.callback()};
  for (const auto& [shape, strides, values] : cases) rig.show(buffer.strided_view(shape, strides));
  dump.flush();
  for (std::size_t call = 0; call < cases.size(); ++call) {
    CHECK(kept.at(fmt::format("{} in an entry of reads", call)) == std::get<Floats>(cases[call]));
  }
  CHECK(rig.device.memory_stats(MemorySpace::pinned_host).bytes_reserved() < 8192);

  rig.show(buffer.strided_view({std::int64_t{1} << 50}, {0}));
  CHECK_THAT(message_of([&] { dump.flush(); }), ContainsSubstring("is larger than the host's memory"));
}

TEMPLATE_LIST_TEST_CASE("what a native call writes is dumped before and after it", "[dump]", Backends) {
  const Rig<TestType> rig;
  HostBuffer<float, TestType> host{rig.device, 2};
  rig.stream.fill(host, 3);
  Kept kept;
  {
    const Dump dump{rig.device, kept.callback(), {.patience = {}}};
    rig.stream.submit_native({}, {host}, [&](auto) { rig.stream.fill(host, 4); });
  }
  CHECK(kept == std::map<std::string, Floats>{{"0 in an entry of writes", {3, 3}},
                                              {"0 out an entry of writes", {4, 4}}});
}

TEMPLATE_LIST_TEST_CASE("threads that share a stream get the inputs and outputs of their own calls", "[dump]",
                        Backends) {
  Bench<TestType> rig;
  Kept kept;
  const Dump dump{rig.device, kept.callback(), {.max_bytes = 100, .patience = {}}};
  on_threads(4, [&](std::size_t) {
    for (int call = 0; call < 8; ++call) rig.turn(Stream<TestType>::borrow(rig.device, rig.stream.native()));
  });
  CHECK(dump.flush() == DumpCounts{.dumped = 192});
  const Floats cycle{1, -2, -1, 2};
  for (std::size_t call = 0; call < 32; ++call) {
    CHECK(std::pair{kept[fmt::format("{} in ur", call)], kept[fmt::format("{} out wr", call)]} ==
          std::pair{Floats{cycle[call % 4]}, Floats{cycle[(call + 1) % 4]}});
  }
  // Four calls fit, and a fifth may be on its way.
  CHECK(rig.device.memory_stats(MemorySpace::pinned_host).native_allocations <= 5 * 6);
}

TEMPLATE_LIST_TEST_CASE("a dump that a gate holds up says so, and does not hang", "[dump]", Backends) {
  Bench<TestType> rig;
  const ReportedErrors reported;
  Kept kept;
  const Gate gate{rig.stream};
  {
    const Dump dump{rig.device, kept.callback(), {.max_bytes = 1, .patience = 1ms}};
    rig.turn();
    CHECK_THAT(message_of([&] { rig.turn(); }), ContainsSubstring("ComplexMul: the dump has no room"));
  }
  gate.open();
  CHECK(rig.download(rig.planes) == Floats{-2, 1, 0, 1});
  CHECK(kept.empty());
  const auto messages = ReportedErrors::take();
  REQUIRE(messages.size() == 1);
  CHECK_THAT(messages[0], ContainsSubstring("6 tensors were not dumped"));
}

TEMPLATE_LIST_TEST_CASE("work that was skipped is not dumped, and its failure is kept", "[dump]", Backends) {
  Bench<TestType> rig;
  Kept kept;
  const Dump dump{rig.device, kept.callback()};
  rig.stream.launch_host([] { throw std::out_of_range{"broken"}; });
  rig.turn();
  CHECK(dump.flush() == (StopsOnFailure<TestType> ? DumpCounts{.failed = 6} : DumpCounts{.dumped = 6}));
  CHECK(kept.empty() == StopsOnFailure<TestType>);
  CHECK_THAT(message_of<AsyncError>([&] { rig.stream.synchronize(); }), ContainsSubstring("broken"));

  DeviceBuffer<int, TestType> integers{rig.device, 1};
  rig.stream.fill(integers, 1);
  rig.stream.submit_native({integers}, {}, [](auto) {});
  CHECK_THAT(message_of([&] { dump.flush(); }),
             ContainsSubstring("the callback threw") && ContainsSubstring("another element type"));
}

TEMPLATE_LIST_TEST_CASE("a capture is counted and not dumped, and its graph is unharmed", "[dump]",
                        Backends) {
  Bench<TestType> rig;
  Kept kept;
  const Dump dump{rig.device, kept.callback()};
  rig.turn();
  Capture capture{rig.stream};
  rig.turn();
  CHECK(dump.flush() == DumpCounts{.dumped = 6, .captured = 6});
  capture.end().replay(rig.stream);
  rig.turn();
  CHECK(dump.flush() == DumpCounts{.dumped = 12, .captured = 6});
  CHECK(kept.at("1 in ur") == Floats{-1});
}

TEMPLATE_LIST_TEST_CASE("a capture that begins during a call gets none of the dump's copies", "[dump]",
                        Backends) {
  Bench<TestType> rig;
  Kept kept;
  const Dump dump{rig.device, kept.callback()};
  std::optional<Capture<TestType>> capture;
  rig.stream.submit_native({}, {rig.planes}, [&](auto) { capture.emplace(rig.stream); });
  CHECK(dump.flush() == DumpCounts{.dumped = 1, .captured = 1});
  capture.reset();
  CHECK(rig.download(rig.planes) == Floats{1, 2, 0, 1});
}

TEMPLATE_LIST_TEST_CASE("a launch that is under way asks no filter of a dump that has ended", "[dump]",
                        Backends) {
  Bench<TestType> rig;
  Kept kept;
  std::optional<Dump<TestType>> second;
  const auto end_second = [&](std::string_view /*op*/) {
    second.reset();
    return false;
  };
  const Dump first{rig.device, kept.callback(), {.only = end_second}};
  bool asked = false;
  second.emplace(rig.device, kept.callback(), DumpOptions{.only = [&](auto) { return asked = true; }});
  rig.turn();
  CHECK(!asked);
}

TEMPLATE_LIST_TEST_CASE("files are whole, and each dump has a folder of its own", "[dump]", Backends) {
  Bench<TestType> rig;
  const ScratchFolder scratch;
  auto large = rig.filled(4096, 1);
  for (int round = 0; round < 2; ++round) {
    const Dump dump{rig.device, scratch.path / "new", {.patience = {}}};
    CHECK(dump.folder() == scratch.path / fmt::format("new/run_000{}", round));
    rig.show(rig.planes);
  }
  const Names two{"new/run_0000/000000.Stream__submit_native.in0.an_entry_of_reads.npy",
                  "new/run_0001/000000.Stream__submit_native.in0.an_entry_of_reads.npy"};
  REQUIRE(scratch.files() == two);

  const Dump dump{rig.device, scratch.path / "new"};
  const std::string full = message_of([&] {
    const FullDisk disk{1000};
    rig.show(large);
    dump.flush();
  });
  CHECK_THAT(full, ContainsSubstring("Dump::flush: cannot write") && ContainsSubstring("File too large"));
  CHECK(scratch.files() == two);
  CHECK(dump.flush() == DumpCounts{.failed = 1});

  for (const auto& bad : {scratch.path / two[0], scratch.path / two[0] / "x", std::filesystem::path{},
                          scratch.path / std::string{"a\0b", 3}}) {
    CHECK_THAT(message_of([&] { const Dump refused{rig.device, bad}; }), ContainsSubstring("Dump: "));
  }
}

TEMPLATE_LIST_TEST_CASE("a dump's failure stops the next call, or reaches the handler", "[dump]", Backends) {
  Bench<TestType> rig;
  const ReportedErrors reported;
  Signal failed;
  {
    const auto fail_once_a_call = [&](const DumpedTensor& tensor) {
      if (tensor.position == 0) throw std::out_of_range{"no thanks"};
      failed.raise();
    };
    const Dump dump{rig.device, fail_once_a_call, {.patience = {}}};
    rig.turn();
    failed.wait();
    CHECK_THAT(message_of([&] { rig.turn(); }), ContainsSubstring("no thanks"));
    CHECK(rig.download(rig.planes) == Floats{-2, 1, 0, 1});
    rig.turn();
  }
  CHECK(ReportedErrors::take() == Names{"Dump: the callback threw: no thanks"});
}

}  // namespace cannpp::test::dump
