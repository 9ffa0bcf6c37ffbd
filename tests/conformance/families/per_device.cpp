// One thread per device.

#include "conformance/suite.hpp"

#include <cannpp/per_device.hpp>

#include <array>
#include <atomic>
#include <stdexcept>
#include <stop_token>

namespace cannpp::test::per_device {

TEMPLATE_LIST_TEST_CASE("each device gets a thread, a stream and a workspace", "[per_device]", Backends) {
  using B = TestType;
  open_device<B>(1);
  std::array<Signal, 2> arrived;
  std::atomic<int> finished{0};
  const auto results =
      for_each_device<B>({.workspace_bytes = 1000, .devices = {{1, 0}}}, [&](DeviceWorker<B>& worker) {
        arrived[worker.rank].raise();
        arrived[1 - worker.rank].wait();  // Both run at once.
        worker.stream.fill(worker.workspace, std::byte{1});
        worker.stream.launch_host([&] { ++finished; });
        return std::pair{worker.stream.device().id(), worker.workspace.size() * worker.count};
      });
  CHECK(results == std::vector<std::pair<int, std::size_t>>{{1, 2000}, {0, 2000}});
  CHECK(finished == 2);

  std::atomic<int> elsewhere{0};
  for_each_device<B>({}, [&, caller = std::this_thread::get_id()](DeviceWorker<B>&) {
    elsewhere += std::this_thread::get_id() != caller ? 1 : 0;
  });
  CHECK(elsewhere == Device<B>::count());
}

TEMPLATE_LIST_TEST_CASE("the first failure is rethrown, and stops the other threads", "[per_device]",
                        Backends) {
  using B = TestType;
  open_device<B>(1);
  const ReportedErrors reported;
  const auto fail_in_turn = [](DeviceWorker<B>& worker) {
    if (worker.rank == 1) throw std::out_of_range{"first"};
    Signal stopped;
    const std::stop_callback on_stop{worker.stop, [&] { stopped.raise(); }};
    stopped.wait();
    throw std::length_error{"second"};
  };
  CHECK(message_of<std::out_of_range>([&] { for_each_device<B>({.devices = {{0, 1}}}, fail_in_turn); }) ==
        "first");
  CHECK(ReportedErrors::take() == std::vector<std::string>{"for_each_device, on device 0: second"});

  const auto queue_failure = [](DeviceWorker<B>& worker) {
    if (worker.rank == 1) worker.stream.launch_host([] { throw std::out_of_range{"queued"}; });
  };
  CHECK_THAT(message_of<AsyncError>([&] { for_each_device<B>({}, queue_failure); }),
             ContainsSubstring("queued"));
  CHECK(ReportedErrors::take().empty());
}

TEMPLATE_LIST_TEST_CASE("no thread starts unless every device is ready", "[per_device]", Backends) {
  using B = TestType;
  const Device<B> last = open_device<B>(1);
  last.set_memory_limit(1 << 10);
  std::atomic<int> started{0};
  const auto refusal = [&](const PerDeviceOptions& options) {
    return message_of([&] { for_each_device<B>(options, [&](DeviceWorker<B>&) { ++started; }); });
  };
  CHECK_THAT(refusal({.workspace_bytes = 1 << 20}), ContainsSubstring("device 1 has no 1048576 bytes"));
  CHECK_THAT(refusal({.workspace_bytes = -1}), ContainsSubstring("-1"));
  CHECK_THAT(refusal({.devices = {{0, 99}}}), ContainsSubstring("no device 99"));
  CHECK_THAT(refusal({.devices = {{0, 1, 0}}}), ContainsSubstring("device 0 is listed twice"));
  CHECK_THAT(refusal({.devices = std::vector<int>{}}), ContainsSubstring("no device"));
  CHECK(started == 0);
}

}  // namespace cannpp::test::per_device
