// A device has only so many events, and the library uses some to follow a stream's progress.

#include "npu.hpp"

namespace cannpp::test {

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
