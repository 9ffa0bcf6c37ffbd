// Devices: what they are, limits seen from another thread, and copies of every kind.

#include "example.hpp"

#include EXAMPLE_HEADER(devices)

#include <thread>
#include <vector>

using namespace cannpp;

int main() {
  const Device<B> device{0};
  const ResLimitScope limit{device, {.vector_cores = 1}};

  // A new thread needs no set-up.
  std::thread{[&] {
    const DeviceInfo info = device_info(device);
    fmt::print("{}, run from the {}\n", info.name, info.run_mode == RunMode::host ? "host" : "device");
    expect(device.res_limit().vector_cores == 1, "another thread sees the limit");
  }}.join();

  // Blocking copies take any host range. Asynchronous ones take pinned memory, which they keep alive.
  const Stream stream{device};
  const std::vector<float> input{1, 2, 3, 4};
  HostBuffer<float, B> pinned{device, 8};
  DeviceBuffer<float, B> memory{device, 16};
  const auto part = [&](std::size_t index) { return memory.view({4}, 4 * index); };
  stream.copy(input, pinned.slice(0, 4));
  stream.copy_async(pinned.slice(0, 4), part(0));
  stream.copy_async(part(0), part(1));
  stream.copy_async(part(1), pinned.slice(4, 4));
  stream.copy(pinned.slice(4, 4), part(2));
  stream.copy(part(2), part(3));
  std::vector<float> output(4);
  stream.copy(part(3), output);
  expect(output == input, "the data went through every kind of copy");

  if (Device<B>::count() < 2) return 0;
  const Device<B> peer{1};
  if (!can_access_peer(device, peer)) return 0;
  enable_peer_access(device, peer);
  DeviceBuffer<float, B> remote{peer, 4};
  stream.copy(part(3), remote);
  std::vector<float> from_peer(4);
  Stream{peer}.copy(remote, from_peer);
  expect(from_peer == input, "the peer has the data");
}
