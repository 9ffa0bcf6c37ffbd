// Callbacks: on the library's thread, on the user's, and after a failure.

#include "example.hpp"

#include EXAMPLE_HEADER(callback)

#include <thread>

using namespace cannpp;

namespace {

template <Backend Any>
void hear_of_a_failure(const Device<Any>& device) {
  if constexpr (ReportsFaults<Any>) {
    const Stream stream{device};
    Failure heard{};
    const FailureCallback callback{device, [&](const Failure& failure) { heard = failure; }};
    stream.launch_host([] { throw Error{"a broken task", 42}; });
    try {
      stream.synchronize();
    } catch (const AsyncError&) {
      fmt::print("device {}, stream {}, line {}: {}\n", heard.device, heard.stream, heard.task.where.line(),
                 heard.message);
    }
    expect(heard.stream == stream_id(stream) && heard.code == 42, "the callback heard of the failure");
  }
}

}  // namespace

int main() {
  const Device<B> device{0};
  const CallbackQueue callbacks;
  const std::jthread server{[&](const std::stop_token& stop) { callbacks.serve(stop); }};
  const Stream stream{device};  // After the server, which it may have to wait for.

  int value = 0;
  std::thread::id served_by;
  stream.launch_host([&] { value = 1; });
  callbacks.launch(stream, [&] {
    value *= 10;
    served_by = std::this_thread::get_id();
  });
  stream.synchronize();
  expect(value == 10, "the callbacks ran in order");
  expect(served_by == server.get_id(), "the second ran on our own thread");

  hear_of_a_failure(device);
}
