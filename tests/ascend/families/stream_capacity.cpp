// A device has only so many streams and events.
#ifdef CANN_DOUBLE_PACKAGES

#include "npu.hpp"

#include <vector>

namespace cannpp::test {

TEST_CASE("past a device's last stream there is an error, and its other streams work on") {
  const Npu npu;
  std::vector<Stream<Ascend>> streams;
  while (streams.size() < 1984 - 2)
    streams.emplace_back(npu.device);  // Beside the default one and the rig's.
  CHECK_THAT(message_of([&] { const Stream another{npu.device}; }), ContainsSubstring("NO_STREAM_RESOURCE"));
  CHECK_NOTHROW(Stream{Device<Ascend>{1}});

  auto buffer = npu.filled(4, 0);
  streams.back().fill(buffer, 1.5F);
  streams.pop_back();
  CHECK(npu.holds_only(buffer, 1.5F));
  CHECK_NOTHROW(Stream{npu.device});
}

TEST_CASE("a stream that is destroyed leaves none of the library's events behind") {
  const Npu npu;
  const Event event{npu.device};
  npu.stream.record(event);
  const int before = cann_double::live().events;
  {
    const Stream stream{npu.device};
    const Gate gate{stream};
    stream.wait(event);
    REQUIRE(cann_double::live().events > before);
  }
  CHECK(cann_double::live().events == before);
}

}  // namespace cannpp::test

#endif
