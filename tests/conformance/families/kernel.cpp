// Kernels from binary files.

#include "conformance/suite.hpp"

#include BACKEND_HEADER(graph)
#include BACKEND_HEADER(kernel)

#include "support/kernel_files.hpp"

#include <sys/stat.h>

namespace cannpp::test::kernel {

TEMPLATE_LIST_TEST_CASE("a kernel from a binary gets its arguments and all its blocks", "[kernel]",
                        Backends) {
  using B = TestType;
  const Rig<B> rig;
  const KernelBinary binary{rig.device, std::filesystem::relative(binary_path())};
  const auto mix = mix_of(binary);
  const auto x = rig.upload({1, 2, 3, 4, 5, 6, 7});
  auto y = rig.filled(9, 100);

  mix.launch(rig.stream, {3}, 2, 10, 7, reading("x", x), updating("y", y.view({7}, 1)));
  mix.launch(rig.stream, {0}, 2, 10, 7, reading("x", x), updating("y", y.view({7}, 1)));
  CHECK(rig.download(y) == std::vector<float>{100, 112, 114, 116, 118, 120, 122, 124, 100});

  on_threads(3, [&](std::size_t thread) {
    const auto part = y.view({3}, 3 * thread);
    mix.launch(rig.stream, {.blocks = 60, .threads = 2}, -1, 5, 3, reading("x", part), updating("y", part));
  });
  CHECK(rig.holds_only(y, 5));
}

TEMPLATE_LIST_TEST_CASE("queued work keeps its binary and its memory", "[kernel]", Backends) {
  using B = TestType;
  const ReportedErrors reported;
  const ScratchFolder folder;
  const std::string file = folder.write("own copy", binary_contents());
  const Rig<B> rig;
  auto y = rig.filled(64, 0);
  std::optional x{rig.filled(64, 3)};
  std::optional mix{mix_of(KernelBinary{rig.device, file})};
  const bool on_host = is_mapped(file);

  const Gate gate{rig.stream};
  mix->launch(rig.stream, {4}, 2, 1, 64, reading("x", *x), updating("y", y));
  on_new_thread([&] { mix.reset(); });
  x.reset();
  CHECK(rig.device.memory_stats().bytes_pending > 0);
  CHECK(is_mapped(file) == on_host);
  gate.open();
  CHECK(rig.holds_only(y, 7));
  CHECK_FALSE(is_mapped(file));
  CHECK(ReportedErrors::take().empty());
}

TEMPLATE_LIST_TEST_CASE("a graph keeps a captured kernel's binary, memory and values", "[kernel]", Backends) {
  using B = TestType;
  const ScratchFolder folder;
  const std::string file = folder.write("own copy", binary_contents());
  const Rig<B> rig;
  const Stream<B> other{rig.device};
  auto y = rig.filled(64, 0);
  std::optional x{rig.filled(64, 3)};
  {
    std::optional mix{mix_of(KernelBinary{rig.device, file})};
    Capture<B> capture{rig.stream};
    mix->launch(rig.stream, {4}, 2, 1, 64, reading("x", *x), updating("y", y));
    mix.reset();
    x.reset();
    const Graph<B> graph = capture.end();
    CHECK(rig.holds_only(rig.filled(64, 9), 9));
    CHECK(rig.holds_only(y, 0));
    graph.replay(other);
    graph.replay(rig.stream);
  }
  rig.device.synchronize();
  CHECK(rig.holds_only(y, 14));
  CHECK_FALSE(is_mapped(file));
}

TEMPLATE_LIST_TEST_CASE("a binary is let go without waiting for other work", "[kernel]", Backends) {
  const Rig<TestType> rig;
  std::optional binary{KernelBinary{rig.device, binary_path()}};
  {
    const Gate gate{rig.stream};
    binary.reset();  // Or the closed gate would hang the test.
  }
  rig.stream.synchronize();
  binary.emplace(rig.device, binary_path());
  binary.reset();
  CHECK_FALSE(is_mapped(binary_path()));
}

TEMPLATE_LIST_TEST_CASE("a missing, truncated or wrong file or name is refused", "[kernel]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  const ScratchFolder folder;
  const std::string whole = binary_contents();
  const std::string pipe = folder.path() + "/pipe";
  REQUIRE(::mkfifo(pipe.c_str(), 0600) == 0);
  const std::string cut = whole.starts_with("\177ELF") ? "is truncated" : "";

  const std::vector<std::pair<std::string, std::string>> files{
      {folder.path() + "/missing", "No such file"},
      {"libm.so.6", "No such file"},  // No search path is consulted.
      {folder.path(), "not a regular file"},
      {pipe, "not a regular file"},
      {folder.write("empty", ""), "is empty"},
      {folder.write("text", std::string(100, 'x')), ""},
      {folder.write("header", whole.substr(0, 20)), cut},
      {folder.write("half", whole.substr(0, whole.size() / 2)), cut},
  };
  for (const auto& file : files) {
    CHECK_THAT(
        message_of([&] { mix_of(KernelBinary{rig.device, file.first}); }),
        ContainsSubstring(file.first) && ContainsSubstring(file.second) && ContainsSubstring("KernelBinary"));
  }

  const KernelBinary binary{rig.device, binary_path()};
  for (const std::string name : {"absent", "malloc"}) {
    CHECK_THAT(message_of([&] { std::ignore = binary.function(name); }), ContainsSubstring(name));
  }
  CHECK_THROWS_AS(binary.function(std::string{"mix\0", 4}), Error);
  CHECK_THROWS_AS((KernelBinary{rig.device, binary_path() + '\0'}), Error);
  if (B::name != "Ascend") {  // CANN does not tell a kernel's parameters.
    CHECK_THAT(message_of([&] { std::ignore = binary.template function<float, float*>("mix"); }),
               ContainsSubstring("takes"));
  }
}

TEMPLATE_LIST_TEST_CASE("a mistaken launch queues nothing", "[kernel]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  const auto mix = mix_of(KernelBinary{rig.device, binary_path()});
  auto memory = rig.filled(16, 3);
  const auto x = memory.view({4});
  const auto y = memory.view({4}, 8);
  const auto refused = [&](const Stream<B>& stream, std::int64_t blocks, const TensorView<float, B>& output,
                           const char* text) {
    const int line = __LINE__ + 1;
    const auto call = [&] { mix.launch(stream, {blocks}, 1, 1, 4, reading("x", x), updating("y", output)); };
    CHECK_THAT(message_of(call), ContainsSubstring("mix: ") && ContainsSubstring(text) &&
                                     ContainsSubstring("kernel.cpp:" + std::to_string(line)));
  };
  refused(rig.stream, -1, y, "blocks is -1");
  refused(rig.stream, 1LL << 32, y, "blocks is 4294967296");
  refused(rig.stream, 1, memory.view({4}, 2), "overlaps x");
  refused(rig.stream, 1, memory.strided_view({4}, {2}, 8), "y must be contiguous");
  if (Device<B>::count() > 1) {
    const Rig<B> peer{Device<B>{1}};
    refused(peer.stream, 1, y, "the kernel is on device 0");
    refused(rig.stream, 1, peer.filled(4, 0), "y is on device 1");
  }

  const ResLimitScope limit{rig.device, {.vector_cores = 2}};
  CHECK(mix.blocks_for(rig.stream) == 2);
  if (!KernelModule<B>::blocks_take_turns) refused(rig.stream, 3, y, "exceed the core limit");
  CHECK(rig.holds_only(memory, 3));
  mix.launch(rig.stream, {2}, 1, 1, 4, reading("x", x), updating("y", y));
  CHECK(rig.holds_only(y, 7));
}

}  // namespace cannpp::test::kernel
