// At and past the limits that the manual states.

#include "conformance/suite.hpp"

#include <cstddef>
#include <vector>

namespace cannpp::test {

TEMPLATE_LIST_TEST_CASE("past a limit there is an error at once, and the device works on", "[memory]",
                        Backends) {
  using B = TestType;
  const Rig<B> rig;
  auto buffer = rig.filled(1, 0);
  {
    // Both pools have a released block behind the gate, so a refusal that waited for them would hang.
    const Gate gate{rig.stream};
    rig.stream.copy_async(DeviceBuffer<float, B>{rig.device, 16}, HostBuffer<float, B>{rig.device, 16});

    const std::size_t too_many = rig.device.properties().memory_bytes + 1;
    CHECK_THAT(message_of<OutOfMemory>([&] { const DeviceBuffer<std::byte, B> huge{rig.device, too_many}; }),
               ContainsSubstring(fmt::format("no {} bytes of device memory", too_many)));
    CHECK_THAT(message_of<OutOfMemory>([&] { const HostBuffer<std::byte, B> huge{rig.device, 1ULL << 50}; }),
               ContainsSubstring("bytes of pinned host memory"));
    CHECK(buffer.view(std::vector(8, 1)).rank() == 8);
    CHECK_THAT(message_of([&] { std::ignore = buffer.view(std::vector(9, 1)); }),
               ContainsSubstring("more than 8 axes"));
    for (const int id : {-1, Device<B>::count()}) {
      CHECK_THAT(message_of([&] { const Device<B> none{id}; }),
                 ContainsSubstring(fmt::format("there is no device {}", id)));
    }
  }
  rig.stream.fill(buffer, 1);
  CHECK(rig.holds_only(buffer, 1));
}

TEMPLATE_LIST_TEST_CASE("a thread is not out of memory because others took the blocks that it waited for",
                        "[memory]", Backends) {
  using B = TestType;
  constexpr std::size_t threads = 4;
  constexpr std::size_t bytes = 1024;
  const Device device = open_device<B>();
  device.set_memory_limit(threads * bytes);
  CHECK_NOTHROW(on_threads(threads, [&](std::size_t) {
    const Stream stream{device};
    for (int round = 0; round < 60; ++round) {
      DeviceBuffer<std::byte, B> temporary{device, bytes};
      stream.launch_host([] {});  // So that the block is still in use when it is released.
      stream.fill(temporary, std::byte{1});
    }
  }));
}

}  // namespace cannpp::test
