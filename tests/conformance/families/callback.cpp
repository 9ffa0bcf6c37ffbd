// Host functions on the user's thread, and the failure callback.

#include "conformance/ending_in_callback.hpp"
#include "conformance/suite.hpp"

#include BACKEND_HEADER(callback)

#include <chrono>
#include <memory>
#include <stdexcept>

namespace cannpp::test::callback {
namespace {

using namespace std::chrono_literals;

TEMPLATE_LIST_TEST_CASE("a callback runs on the thread that serves it, in stream order", "[callback]",
                        Backends) {
  const Rig<TestType> rig;
  HostBuffer<float, TestType> host{rig.device, 4};
  const CallbackQueue callbacks;
  CHECK_FALSE(callbacks.serve(1ms));

  std::thread::id ran_on;
  float seen = 0;
  rig.stream.copy_async(rig.filled(4, 2), host);
  callbacks.launch(rig.stream, [&, owned = std::make_unique<int>(1)] {
    ran_on = std::this_thread::get_id();
    seen = host[3];
  });
  rig.stream.fill(host, 9);
  CHECK_THROWS_AS(rig.stream.synchronize(2ms), TimedOut);
  CHECK(callbacks.serve());
  rig.stream.synchronize();
  CHECK(ran_on == std::this_thread::get_id());
  CHECK((seen == 2 && host[3] == 9));
}

TEMPLATE_LIST_TEST_CASE("what would deadlock in a callback is an Error", "[callback]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  const CallbackQueue callbacks;
  const std::jthread server{[&](const std::stop_token& stop) { callbacks.serve(stop); }};
  const std::vector<std::function<void()>> mistakes{
      [&] { rig.stream.synchronize(); }, [&] { callbacks.serve(); }, [] { std::ignore = Device<B>{0}; }};
  for (const auto& mistake : mistakes) {
    callbacks.launch(rig.stream, mistake);
    CHECK_THAT(message_of<AsyncError>([&] { rig.stream.synchronize(); }),
               ContainsSubstring("may not call the library"));
  }
}

TEMPLATE_LIST_TEST_CASE("a host function that destroys its own stream does not hang", "[callback]",
                        Backends) {
  using B = TestType;
  check_refused_in_callback<B>("~Stream", [](const Device<B>& device, const Stream<B>&) {
    auto doomed = std::make_unique<Stream<B>>(device);
    {
      const Gate gate{*doomed};
      doomed->launch_host([&] { doomed.reset(); });
    }
    device.synchronize();
  });
}

TEMPLATE_LIST_TEST_CASE("a host function may drop the handles that never wait", "[callback]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  const ReportedErrors reported;
  auto event = std::make_unique<Event<B>>(rig.device);
  auto limit = std::make_unique<ResLimitScope<B>>(rig.device, ResLimit{.vector_cores = 1});
  rig.stream.launch_host([&] {
    event.reset();
    limit.reset();
  });
  rig.stream.synchronize();
  CHECK(rig.device.res_limit().vector_cores == rig.device.properties().cores.vector_cores);
  CHECK(ReportedErrors::take().empty());
}

TEMPLATE_LIST_TEST_CASE("serving ends on request though more is due, or with the queue", "[callback]",
                        Backends) {
  const Rig<TestType> rig;
  auto callbacks = std::make_unique<CallbackQueue>();
  std::stop_source source;
  source.request_stop();
  bool served = false;
  callbacks->launch(rig.stream, [&] {
    served = true;
    callbacks.reset();
  });
  CHECK_THROWS_AS(rig.stream.synchronize(2ms), TimedOut);
  callbacks->serve(source.get_token());
  REQUIRE_FALSE(served);
  callbacks->serve(std::stop_token{});
  CHECK(served);
  rig.stream.synchronize();
}

TEMPLATE_LIST_TEST_CASE("a callback that nobody can serve any more fails its stream", "[callback]",
                        Backends) {
  const Rig<TestType> rig;
  std::optional<Gate> gate;
  if (GENERATE(true, false)) gate.emplace(rig.stream);
  {
    const CallbackQueue callbacks;
    callbacks.launch(rig.stream, [] {});
    CHECK_THROWS_AS(rig.stream.synchronize(2ms), TimedOut);
  }
  gate.reset();
  CHECK_THAT(message_of<AsyncError>([&] { rig.stream.synchronize(); }), ContainsSubstring("was destroyed"));
}

template <Backend B>
void check_failure_callback() {
  if constexpr (ReportsFaults<B>) {
    const Rig<B> rig;
    const Stream<B> failing{rig.device};
    const ReportedErrors reported;
    std::vector<Failure> failures;
    const auto fail = [&] {
      failing.launch_host([] { throw Error{"broken", 42}; });
      CHECK_THROWS_AS(failing.synchronize(), AsyncError);
    };
    {
      const FailureCallback<B> callback{rig.device, [&](const Failure& failure) {
                                          failures.push_back(failure);
                                          failing.synchronize();
                                        }};
      fail();
    }
    fail();
    REQUIRE(failures.size() == 1);
    const auto& [device, stream, task, code, message] = failures[0];
    CHECK(std::tuple{device, stream, code, message} == std::tuple{0, stream_id(failing), 42, "broken"});
    CHECK(stream != stream_id(rig.stream));
    CHECK(std::string_view{task.where.file_name()}.ends_with("callback.cpp"));
    CHECK_THAT(ReportedErrors::take().at(0), ContainsSubstring("may not call the library"));
  } else {
    SKIP(B::name << " announces no faults");
  }
}

TEMPLATE_LIST_TEST_CASE("a failure callback names device, stream, task and code", "[callback]", Backends) {
  check_failure_callback<TestType>();
}

template <Backend B>
void check_hearing_once() {
  if constexpr (ReportsFaults<B>) {
    check_refused_in_callback<B>("~FailureCallback", [](const Device<B>& device, const Stream<B>& stream) {
      int calls = 0;
      std::optional<FailureCallback<B>> once;
      once.emplace(device, [&](const Failure&) {
        ++calls;
        once.reset();
      });
      for (int round = 0; round < 2; ++round) {
        stream.launch_host([] { throw Error{"broken"}; });
        CHECK_THROWS_AS(stream.synchronize(), AsyncError);
      }
      CHECK(calls == 1);
    });
  } else {
    SKIP(B::name << " announces no faults");
  }
}

TEMPLATE_LIST_TEST_CASE("a failure callback that ends its own scope does not hang", "[callback]", Backends) {
  check_hearing_once<TestType>();
}

}  // namespace
}  // namespace cannpp::test::callback
