// A buffer and physical memory that two processes share, first by allow list and then open to any process.
// CANN's samples: memory 7, 8, 10 and 11.

#include "example.hpp"
#include "two_processes.hpp"

#include EXAMPLE_HEADER(sharing)

#include <string>
#include <vector>

using namespace cannpp;

namespace {

void maker(Partner other) {
  const Device<B> device{0};
  const Stream stream{device};
  const ProcessId guest = std::stoi(other.receive());

  for (const Audience audience : {Audience::allow_list, Audience::any_process}) {
    SharedBuffer<float, B> buffer{device, 1024, audience};
    const PhysicalMemory memory{device, 4096, audience};
    auto mapped = map_memory<float>(device, {memory});
    stream.fill(buffer, 1.5F);
    stream.fill(mapped, 0.0F);
    stream.synchronize();

    if (audience == Audience::allow_list) {
      buffer.allow(guest);
      memory.allow(guest);
    }
    other.send(buffer.key());
    other.send(memory.key());

    other.receive();
    std::vector<float> result(1024);
    stream.copy(mapped.view({1024}), result);
    expect(result == std::vector(1024, 1.5F), "the other process copied the buffer into the physical memory");
  }
}

void guest(Partner other) {
  const Device<B> device{0};
  const Stream stream{device};
  other.send(process_id(device));

  for (int round = 0; round < 2; ++round) {
    {
      const auto buffer = SharedBuffer<float, B>::open(device, other.receive());
      const auto memory = PhysicalMemory<B>::open(device, other.receive());
      auto mapped = map_memory<float>(device, {memory});
      stream.copy(buffer, mapped.view({buffer.size()}));
    }
    other.send("closed");
  }
}

}  // namespace

int main() { in_two_processes(maker, guest); }
