// Freeing memory may wait for the whole GPU, which a capture or a graph's host function must not meet.

#include <cannpp/cuda/graph.cuh>

#include <cstddef>
#include <tuple>

#include "backends.hpp"
#include "emulator/emulator.hpp"

namespace cannpp::test::cuda_graph {

TEST_CASE("no memory is freed during a capture, or while a replay has a host function to call", "[graph]") {
  const Rig<Cuda> rig;
  const auto frees_memory = [&] {
    std::ignore = DeviceBuffer<float, Cuda>{rig.device, 1};
    const std::size_t before = emulator::totals().live_allocations;
    rig.device.trim_memory();
    return emulator::totals().live_allocations < before;
  };
  Signal reached;
  Signal opened;
  Capture capture{rig.stream};
  rig.stream.launch_host([&] {
    reached.raise();
    opened.wait();
  });
  CHECK_FALSE(frees_memory());
  const Graph graph = capture.end();
  CHECK(frees_memory());

  graph.replay(rig.stream);
  reached.wait();
  CHECK_FALSE(frees_memory());
  opened.raise();
  graph.replay(rig.stream);
  rig.stream.synchronize();
  CHECK(frees_memory());
}

TEST_CASE("a stream in the application's own capture is refused, and that capture goes on", "[graph]") {
  const Rig<Cuda> rig;
  const auto binding = cannpp::detail::Internals::of(rig.device)->backend.bind();
  const gpu::detail::Owned<cudaStream_t> native{Cuda::create_stream()};
  gpu::detail::StreamCapture capture{native.get()};
  CHECK_THAT(message_of([&] { std::ignore = Stream<Cuda>::borrow(rig.device, native.get()); }),
             ContainsSubstring("is being captured, but not by a Capture"));
  CHECK(capture.end() != nullptr);
}

}  // namespace cannpp::test::cuda_graph
