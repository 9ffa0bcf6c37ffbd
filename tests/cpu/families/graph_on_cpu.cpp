// What is particular to graphs on Cpu.

#include "conformance/suite.hpp"

#include <cannpp/cpu/graph.hpp>
#include <cannpp/cpu/kernel.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <memory>
#include <optional>
#include <thread>
#include <utility>

namespace cannpp::test::graph_on_cpu {

TEST_CASE("a loop of replays that never synchronises lets go of what earlier work held", "[graph]") {
  const Rig<Cpu> rig;
  Capture capture{rig.stream};
  cpu::launch(rig.stream, "nothing", 1, [](cpu::Block /*block*/) {});
  const Graph graph = capture.end();

  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watched = token;
  {
    const Gate gate{rig.stream};
    rig.stream.launch_host([held = std::move(token)] { ++*held; });
  }
  while (!rig.stream.native()->idle()) std::this_thread::yield();
  graph.replay(rig.stream);
  CHECK(watched.expired());
}

TEST_CASE("a forked child leaves the parent's native graph alone", "[graph][fork]") {
  const Rig<Cpu> rig;
  Capture capture{rig.stream};
  const GraphTask task =
      capture.task(rig.stream, [&] { cpu::launch(rig.stream, "nothing", 1, [](cpu::Block /*block*/) {}); });
  std::optional graph{capture.end()};
  const pid_t child = ::fork();
  if (child == 0) {
    graph.reset();
    ::_exit(cannpp::detail::Internals::of(task).second.expired() ? 1 : 0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
}

}  // namespace cannpp::test::graph_on_cpu
