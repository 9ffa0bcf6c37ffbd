// Captures work on two streams and replays it, replaces a task, and builds a graph with a branch.

#include "example.hpp"

#include EXAMPLE_HEADER(graph)

#include <complex>
#include <cstdint>

using namespace cannpp;

int main() {
  const Device<B> device{0};
  const Stream stream{device};
  const Stream side{device};
  const Event event{device};

  using Number = std::complex<float>;
  DeviceBuffer<Number, B> x{device, 1}, y{device, 1}, two{device, 1}, ten{device, 1};
  HostBuffer<Number, B> result{device, 1};
  stream.fill(x, 1);
  stream.fill(two, 2);
  stream.fill(ten, 10);
  const auto multiply = [&](auto& product, const auto& factor) {
    run<ComplexMul<Number>>(stream, {.u = product, .v = factor, .w = product});
  };

  Capture capture{stream};
  stream.record(event);
  side.wait(event);  // The second stream joins the capture.
  side.fill(y, 3);
  const GraphTask scaling = capture.task(stream, [&] { multiply(x, two); });
  side.record(event);
  stream.wait(event);  // And it must come back.
  multiply(x, y);
  stream.copy_async(x, result);
  const Graph graph = capture.end();

  graph.replay(stream);
  graph.replay(stream);
  stream.synchronize();
  expect(result[0] == 36.0F, "two replays multiply by 2 * 3 twice");

  graph.update(stream, scaling, [&] { multiply(x, ten); });
  graph.replay(stream);
  stream.synchronize();
  expect(result[0] == 1080.0F, "after the update a replay multiplies by 10 * 3");

  DeviceBuffer<std::int32_t, B> mode{device, 1};
  GraphBuilder builder{stream};
  builder.branch(
      mode, Comparison::equal, 1, [&] { stream.fill(x, 7); },
      [&] {
        builder.parallel([&] { stream.fill(x, 4); }, [&] { stream.fill(y, 5); });
        multiply(x, y);
      });
  stream.copy_async(x, result);
  const Graph built = builder.end();

  for (const std::int32_t value : {1, 2}) {
    stream.fill(mode, value);
    built.replay(stream);
    stream.synchronize();
    expect(result[0] == (value == 1 ? 7.0F : 20.0F), "the value on the device chooses the branch");
  }
}
