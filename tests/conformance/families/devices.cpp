// Device information, peers, the default stream, queries, timeouts and failure modes.

#include "conformance/suite.hpp"

#include BACKEND_HEADER(devices)

#include <chrono>
#include <stdexcept>

namespace cannpp::test::devices {
namespace {

using namespace std::chrono_literals;

TEMPLATE_LIST_TEST_CASE("a device has a name, and reaches a peer that it says it can", "[devices]",
                        Backends) {
  const Rig<TestType> rig;
  CHECK_FALSE(device_info(rig.device).name.empty());
  CHECK(can_access_peer(rig.device, rig.device));
  const Device peer = open_device<TestType>(1);
  if (!can_access_peer(rig.device, peer)) SKIP("the two devices are not linked");
  for (int round = 0; round < 2; ++round) {
    enable_peer_access(rig.device, peer);
    enable_peer_access(peer, rig.device);
  }
  DeviceBuffer<float, TestType> there{peer, 16};
  auto back = rig.filled(16, 0);
  rig.stream.copy(rig.filled(16, 3), there);
  Stream{peer}.copy(there, back);
  CHECK(rig.holds_only(back, 3));
}

TEMPLATE_LIST_TEST_CASE("all handles on the default stream name one stream", "[devices]", Backends) {
  const Rig<TestType> rig;
  auto buffer = rig.filled(16, 0);
  default_stream(rig.device).set_res_limit({.vector_cores = 1});
  CHECK(default_stream(rig.device).res_limit().vector_cores == 1);
  {
    const Stream in_use = default_stream(rig.device);
    in_use.use_res_limit();
    default_stream(rig.device).synchronize();
    CHECK(rig.device.thread_res_limit().vector_cores == 1);
  }
  default_stream(rig.device).reset_res_limit();
  {
    const Gate gate{default_stream(rig.device)};
    on_new_thread([&] { default_stream(rig.device).fill(buffer, 5); });
    CHECK_FALSE(default_stream(rig.device).ready());
    CHECK(rig.stream.ready());
  }
  default_stream(rig.device).launch_host([] { throw std::runtime_error{"by default"}; });
  CHECK_THAT(message_of<AsyncError>([&] { rig.device.synchronize(); }), ContainsSubstring("by default"));
  default_stream(rig.device).synchronize();  // The device waited for an event, which may be ready first.
  CHECK(default_stream(rig.device).ready());
  CHECK(rig.holds_only(buffer, 5));
}

TEMPLATE_LIST_TEST_CASE("each blocking call can time out, and loses nothing", "[devices]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  const Stream<B> stream = GENERATE(true, false) ? Stream{rig.device} : default_stream(rig.device);
  const Event<B> event{rig.device};
  auto buffer = rig.filled(4, 0);
  std::vector<float> host(4, -1);
  const std::vector<std::pair<std::string, std::function<void(Timeout)>>> calls{
      {"Stream::synchronize", [&](Timeout limit) { stream.synchronize(limit); }},
      {"Stream::copy", [&](Timeout limit) { stream.copy(buffer, host, limit); }},
      {"Event::synchronize", [&](Timeout limit) { event.synchronize(limit); }},
      {"elapsed", [&](Timeout limit) { std::ignore = elapsed(event, event, limit); }},
      {"Device::synchronize", [&](Timeout limit) { rig.device.synchronize(limit); }},
  };
  for (const auto& [name, call] : calls) {
    CAPTURE(name);
    {
      const Gate gate{stream};
      stream.fill(buffer, 7);
      stream.launch_host([] { throw std::runtime_error{"late"}; });
      stream.record(event);
      host.assign(4, -1);
      for (const Timeout limit : {Timeout{-1s}, Timeout{0ms}, Timeout{1500us}}) {
        CHECK_THAT(message_of<TimedOut>([&] { call(limit); }),
                   ContainsSubstring(name + ": the wait timed out"));
      }
    }
    CHECK_THAT(message_of<AsyncError>([&] { call(10min); }), ContainsSubstring("late"));
    CHECK(host == std::vector<float>(4, -1));
    call(std::chrono::hours::max());
  }
  stream.copy(buffer, host, 10min);
  CHECK(host == std::vector<float>(4, 7));
}

TEMPLATE_LIST_TEST_CASE("a wait for no work never times out", "[devices]", Backends) {
  const Rig<TestType> rig;
  const Stream<TestType> borrowed = default_stream(rig.device);
  for (int round = 0; round < 40; ++round) {
    rig.stream.synchronize();
    borrowed.synchronize();
    REQUIRE_NOTHROW(round % 2 == 0 ? borrowed.synchronize(0ms) : rig.device.synchronize(0ms));
  }
}

template <Backend B>
void check_timestamps() {
  if constexpr (StampsEvents<B>) {
    const Rig<B> rig;
    const Event<B> start{rig.device};
    const Event<B> end{rig.device};
    CHECK_THAT(message_of([&] { std::ignore = timestamp(start); }), ContainsSubstring("never recorded"));
    rig.stream.record(start);
    {
      const Gate gate{rig.stream};
      rig.stream.record(end);
      CHECK_THROWS_AS(timestamp(end, 5ms), TimedOut);
    }
    const auto between = timestamp(end) - timestamp(start);
    CHECK(between > 0ns);
    CHECK(std::chrono::abs(between - elapsed(start, end)) < 100us);
  } else {
    SKIP(B::name << " has no timestamps");
  }
}

TEMPLATE_LIST_TEST_CASE("timestamps agree with elapsed", "[devices]", Backends) {
  check_timestamps<TestType>();
}

template <Backend B>
void check_proceeding() {
  if constexpr (HasFailureModes<B>) {
    const Rig<B> rig;
    const Stream<B> stream{rig.device, FailureMode::proceed};
    const Event<B> between{rig.device};
    auto buffer = rig.filled(4, 0);
    stream.launch_host([] { throw std::runtime_error{"first"}; });
    stream.fill(buffer, 1);
    stream.record(between);
    {
      const Gate gate{stream};
      stream.launch_host([] { throw std::runtime_error{"second"}; });
      CHECK_THAT(message_of<AsyncError>([&] { between.synchronize(); }), ContainsSubstring("threw: first"));
    }
    CHECK_THAT(message_of<AsyncError>([&] { stream.synchronize(); }), ContainsSubstring("threw: second"));
    CHECK(rig.holds_only(buffer, 1));
  } else {
    SKIP(B::name << " has one failure mode");
  }
}

TEMPLATE_LIST_TEST_CASE("a stream that proceeds runs the work behind a failure", "[devices]", Backends) {
  check_proceeding<TestType>();
}

}  // namespace
}  // namespace cannpp::test::devices
