// Streams and events: the default stream, order between streams, queries, timeouts and failure modes.

#include "example.hpp"

#include EXAMPLE_HEADER(devices)

#include <chrono>
#include <latch>
#include <stdexcept>
#include <vector>

using namespace cannpp;
using namespace std::chrono_literals;

namespace {

void order_two_streams(const Device<B>& device) {
  const Stream producer = default_stream(device);
  const Stream consumer{device};
  const Event start{device};
  const Event filled{device};
  DeviceBuffer<float, B> data{device, 4};

  std::latch go{1};
  producer.record(start);
  producer.launch_host([&] { go.wait(); });
  producer.fill(data, 7);
  producer.record(filled);
  consumer.wait(filled);
  expect(!filled.ready() && !consumer.ready(), "the consumer waits for the producer");

  try {
    consumer.synchronize(5ms);
  } catch (const TimedOut& error) {
    fmt::print("{}\n", error.what());
  }
  go.count_down();

  std::vector<float> result(4);
  consumer.copy(data, result, 60s);
  expect(filled.ready() && result[3] == 7, "the work went on after the timeout");
  fmt::print("the producer took {:.1f} ms\n", elapsed(start, filled).count());
}

template <Backend Any>
void print_the_time(const Device<Any>& device) {
  if constexpr (StampsEvents<Any>) {
    const Event now{device};
    default_stream(device).record(now);
    fmt::print("the device's clock reads {} ns\n", timestamp(now).count());
  }
}

template <HasFailureModes Any>
bool runs_after_a_failure(const Device<Any>& device, FailureMode mode) {
  const Stream stream{device, mode};
  bool ran = false;
  stream.launch_host([] { throw std::runtime_error{"a broken task"}; });
  stream.launch_host([&] { ran = true; });
  try {
    stream.synchronize();
  } catch (const AsyncError& error) {
    fmt::print("{}\n", error.what());
  }
  return ran;
}

template <Backend Any>
void choose_failure_modes(const Device<Any>& device) {
  if constexpr (HasFailureModes<Any>) {
    expect(runs_after_a_failure(device, FailureMode::proceed), "a stream can proceed");
    // On Ascend only a kernel's fault stops a stream.
    if constexpr (StopsOnFailure<Any>) expect(!runs_after_a_failure(device, FailureMode::stop), "or stop");
  }
}

}  // namespace

int main() {
  const Device<B> device{0};
  order_two_streams(device);
  print_the_time(device);
  choose_failure_modes(device);
}
