// What the front end promises a backend, and how it copes with one that fails.

#include "audited_backend.hpp"
#include "support/harness.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <future>
#include <memory>
#include <stdexcept>
#include <tuple>

namespace cannpp::test {
namespace {

/// Fails the test if the backend's rules were broken by the time it ends.
struct Audit {
  Audit() { Audited::take_violations(); }

  ~Audit() {
    Audited::before_call = nullptr;
    Audited::before_resume = nullptr;
    Audited::after_failed_event = nullptr;
    for (const std::string& violation : Audited::take_violations()) FAIL_CHECK(violation);
  }
};

/// Uses every kind of handle, and returns 6.
float whole_program() {
  const Rig<Audited> rig;
  const Stream<Audited> second{rig.device};
  const Event<Audited> event{rig.device};
  HostBuffer<float, Audited> host{rig.device, 50'000};
  DeviceBuffer<float, Audited> buffer{rig.device, host.size()};
  rig.stream.fill(buffer, 1.5F);
  run<Double>(rig.stream, {buffer});
  rig.stream.record(event);
  second.wait(event);
  get_workspace_size<Double>(second, {buffer}).executor.execute(second);
  second.launch_host([] {});
  second.copy(buffer, host);
  return host[0];
}

}  // namespace

TEST_CASE("each native handle is released once, bound, and before its context", "[contract]") {
  const Audit audit;
  const int bound_before = GENERATE(Audited::no_device, 1);
  const Audited::Binding application{bound_before};
  std::array<std::size_t, 5> order{0, 1, 2, 3, 4};
  do {
    const auto device = std::make_shared<Device<Audited>>(0);
    std::array<std::shared_ptr<void>, 5> handles;
    {
      const auto stream = std::make_shared<Stream<Audited>>(*device);
      const auto event = std::make_shared<Event<Audited>>(*device);
      const auto buffer = std::make_shared<DeviceBuffer<float, Audited>>(*device, 50'000);
      const auto executor = std::make_shared<OpExecutor<Double, Audited>>(
          get_workspace_size<Double>(*stream, {*buffer}).executor);
      stream->fill(*buffer, 1);
      executor->execute(*stream);
      stream->record(*event);
      handles = {std::make_shared<Device<Audited>>(std::move(*device)), stream, event, buffer, executor};
    }
    for (const std::size_t which : order) {
      handles[which].reset();
      REQUIRE(Audited::current == bound_before);
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("submit_native runs with the device bound", "[contract]") {
  const Audit audit;
  const Rig<Audited> rig{Device<Audited>{1}};
  CHECK(rig.stream.submit_native({}, {}, [](auto) { return Audited::current; }) == 1);
  CHECK(Audited::current == Audited::no_device);
}

TEST_CASE("a failure at any backend call is reported and leaks nothing", "[contract]") {
  const Audit audit;
  const ReportedErrors reported;
  int calls = 0;
  Audited::before_call = [&](std::string_view) { ++calls; };
  REQUIRE(whole_program() == 6);

  for (int failing = 0; failing < calls; ++failing) {
    CAPTURE(failing);
    int seen = 0;
    Audited::before_call = [&](std::string_view) {
      if (seen++ == failing) throw Error{"injected", 507000};
    };
    std::string told;
    try {
      const float result = whole_program();
      CHECK(result == 6);
    } catch (const Error& error) {
      CHECK(error.code() == 507000);
      told = error.what();
    }
    for (const std::string& message : ReportedErrors::take()) told += message;
    // How many blocks the pool needs depends on timing, so a run may make fewer calls than the first.
    if (seen > failing) CHECK_THAT(told, ContainsSubstring("injected"));
  }
}

TEST_CASE("after a device fault every call throws DeviceLost", "[contract]") {
  const Audit audit;
  const ReportedErrors reported;
  {
    const Rig<Audited> rig;
    const Event<Audited> event{rig.device};
    auto buffer = rig.filled(8, 1);
    Audited::before_call = [](std::string_view) { throw DeviceLost{"core fault", 507015}; };
    CHECK_THAT(message_of<DeviceLost>([&] { rig.stream.synchronize(); }), ContainsSubstring("core fault"));
    Audited::before_call = nullptr;

    CHECK_THAT(message_of<DeviceLost>([&] { rig.stream.fill(buffer, 0); }),
               ContainsSubstring("Stream::fill") && ContainsSubstring("core fault"));
    CHECK_THROWS_AS(run<Double>(rig.stream, {buffer}), DeviceLost);
    CHECK_THROWS_AS(event.synchronize(), DeviceLost);
    CHECK_THROWS_AS(Stream{rig.device}, DeviceLost);
    CHECK_THROWS_AS((DeviceBuffer<float, Audited>{rig.device, 1}), DeviceLost);
    CHECK_THROWS_AS(Device<Audited>{0}.synchronize(), DeviceLost);
    CHECK_NOTHROW(Device<Audited>{1}.synchronize());
  }
  CHECK(ReportedErrors::take().empty());
  CHECK(whole_program() == 6);
}

TEST_CASE("a thread stuck in the backend holds no lock that others need", "[contract]") {
  const Audit audit;
  const std::string stuck_in = GENERATE("allocate", "plan", "launch", "create_stream");
  const Rig<Audited> rig;
  auto buffer = rig.filled(64, 1);
  const auto allocate_plan_and_launch = [&] {
    const DeviceBuffer<float, Audited> warm{rig.device, 64};
    run<Double>(Stream{rig.device}, {buffer});
  };
  allocate_plan_and_launch();

  Signal stuck;
  Signal done;
  static thread_local bool may_stick = false;
  Audited::before_call = [&](std::string_view call) {
    if (!may_stick || call != stuck_in) return;
    stuck.raise();
    done.wait();
  };
  on_threads(2, [&](std::size_t thread) {
    if (thread == 0) {
      const Stream<Audited> own{rig.device};
      DeviceBuffer<float, Audited> mine{rig.device, 5000};
      own.fill(mine, 0);
      may_stick = true;
      const Stream<Audited> another{rig.device};
      run<Double>(own, {mine});
    } else {
      stuck.wait();
      allocate_plan_and_launch();
      done.raise();
    }
  });
  CHECK(rig.holds_only(buffer, 4));
}

TEST_CASE("a synchronise does not return while another thread's report has yet to resume the stream",
          "[contract]") {
  const Audit audit;
  const bool whole_device = GENERATE(false, true);
  const Rig<Audited> rig;
  auto buffer = rig.filled(4, 0);

  Signal waited;
  Signal resuming;
  std::promise<void> queued;
  Audited::before_resume = [&] {
    resuming.raise();
    queued.get_future().wait_for(std::chrono::milliseconds{100});  // In vain, if all is well.
  };
  // A synchronise releases this after it has waited, and before it looks for a failure.
  std::shared_ptr<void> pause{nullptr, [&](void*) {
                                waited.raise();
                                resuming.wait();
                              }};
  const Gate gate{rig.stream};
  rig.stream.launch_host([pause = std::move(pause)] { throw std::runtime_error{"once"}; });
  gate.open();

  auto report = std::async(std::launch::async, [&] {
    waited.wait();
    rig.stream.synchronize();
  });
  CHECK_NOTHROW(whole_device ? rig.device.synchronize() : rig.stream.synchronize());
  rig.stream.fill(buffer, 1);
  queued.set_value();
  CHECK_THROWS_AS(report.get(), AsyncError);
  CHECK(rig.holds_only(buffer, 1));
}

TEST_CASE("a wait that meets a reported failure keeps quiet, though the stream resumes meanwhile",
          "[contract]") {
  const Audit audit;
  const Device<Audited> device{0};
  const Audited::Binding bound{0};
  Audited& backend = detail::Internals::of(device)->backend;
  cpu::Queue* const native = backend.create_stream();
  const auto borrow = [&] { return Stream<Audited>::borrow(device, native); };
  const Event failed{device};
  borrow().launch_host([] { throw std::runtime_error{"once"}; });
  borrow().record(failed);
  CHECK_THROWS_AS(failed.synchronize(), AsyncError);

  Audited::after_failed_event = [&] { std::ignore = borrow(); };
  CHECK_NOTHROW(failed.synchronize());
  backend.destroy_stream(native);
}

}  // namespace cannpp::test
