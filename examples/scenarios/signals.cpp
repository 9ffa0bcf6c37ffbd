// A stream that waits for a value in memory, and a notify that two processes on two devices share, first by
// allow list and then open to any process. CANN's samples: memory 9, notify 0 and 1.

#include "example.hpp"
#include "two_processes.hpp"

#include EXAMPLE_HEADER(signal)

#include <chrono>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

using namespace cannpp;
using namespace std::chrono_literals;

namespace {

void wait_for_a_value(const Device<B>& device) {
  const Stream consumer{device};
  DeviceBuffer<float, B> data{device, 64};
  DeviceBuffer<std::uint64_t, B> word{device, 1};

  write_value(consumer, word, 0);
  consumer.synchronize();
  wait_value(consumer, word, Until::at_least, 1);
  const std::jthread thread{[&] {
    const Stream producer{device};
    producer.fill(data, 2.5F);
    write_value(producer, word, 1);
  }};

  std::vector<float> result(64);
  consumer.copy(data, result);
  expect(result == std::vector(64, 2.5F), "the stream waited for another thread's value");
}

template <HasNotifies Any>
void waiter(Partner other) {
  const Device<Any> device{0};
  const Stream stream{device};
  const ProcessId guest = std::stoi(other.receive());
  for (const Audience audience : {Audience::allow_list, Audience::any_process}) {
    const SharedNotify notify{device, audience};
    if (audience == Audience::allow_list) notify.allow(guest);
    notify.wait(stream, 60s);
    expect(!stream.ready(), "the stream waits for the notify");

    other.send(notify.key());
    stream.synchronize();
    expect(stream.ready(), "the other process raised it");
  }
}

template <HasNotifies Any>
void raiser(Partner other) {
  const Device<Any> device{Device<Any>::count() - 1};
  const Stream stream{device};
  other.send(process_id(device));
  for (int round = 0; round < 2; ++round) {
    const auto notify = SharedNotify<Any>::open(device, other.receive());
    notify.raise(stream);
    stream.synchronize();
  }
}

template <Backend Any>
void share_a_notify() {
  if constexpr (HasNotifies<Any>) in_two_processes(waiter<Any>, raiser<Any>);
}

}  // namespace

int main() {
  share_a_notify<B>();  // First, since it forks.
  wait_for_a_value(Device<B>{0});
}
