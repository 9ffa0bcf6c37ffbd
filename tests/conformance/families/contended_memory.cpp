// Threads that compete for a pool which has just enough for all of them.

#include "conformance/suite.hpp"

#include <cstddef>

namespace cannpp::test {

TEMPLATE_LIST_TEST_CASE("a thread is not out of memory because others took the blocks that it waited for",
                        "[memory]", Backends) {
  using B = TestType;
  constexpr std::size_t threads = 4;
  constexpr std::size_t bytes = 1024;
  const Device device = open_device<B>();
  device.set_memory_limit(threads * bytes);
  CHECK_NOTHROW(on_threads(threads, [&](std::size_t) {
    const Stream stream{device};
    for (int round = 0; round < 300; ++round) {
      DeviceBuffer<std::byte, B> temporary{device, bytes};
      stream.launch_host([] {});  // So that the block is still in use when it is released.
      stream.fill(temporary, std::byte{1});
    }
  }));
}

}  // namespace cannpp::test
