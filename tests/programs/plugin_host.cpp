// Mixes its own handles with a plugin's, and keeps some in static objects with work in flight at exit.

#include "plugin.hpp"

#include <cstdlib>
#include <vector>

namespace {

using namespace cannpp;

constexpr std::size_t rows = 4096;
constexpr std::size_t width = 64;

void require(bool holds, const char* claim) {
  if (holds) return;
  fmt::print(stderr, "not true: {}\n", claim);
  std::_Exit(1);
}

bool last_work_ran = false;

const struct CheckAtExit {
  ~CheckAtExit() { require(last_work_ran, "a static stream waits for its work"); }
} check_at_exit;

const Device<Cpu> static_device{0};
const Stream static_stream{static_device};
DeviceBuffer<float, Cpu> static_buffer{static_device, rows * width};

}  // namespace

int main() {
  set_error_handler([](const Error& error) { require(false, error.what()); });
  const Stream their_stream = plugin::make_stream();
  require(their_stream.device().native() != static_device.native(), "the plugin has statics of its own");
  require(their_stream.device() == static_device, "one id is one device");

  const Event event{static_device};
  {
    auto their_buffer = plugin::make_buffer(rows * width);
    their_stream.fill(their_buffer, 0);
    their_stream.record(event);
    static_stream.wait(event);
    plugin::softmax(static_stream, their_buffer.view({rows, width}), static_buffer.view({rows, width}));
  }
  their_stream.fill(plugin::make_buffer(rows * width), -1e9F);
  static_stream.record(event);
  their_stream.wait(event);
  std::vector<float> host(rows * width);
  their_stream.copy(static_buffer, host);
  require(host == std::vector(rows * width, 1.0F / width), "handles work across libraries");

  bool caught = false;
  try {
    plugin::softmax(their_stream, static_buffer.view({2}), static_buffer.view({3}));
  } catch (const Error&) {
    caught = true;
  }
  require(caught, "the plugin's Error is ours");

  static_stream.use_res_limit();
  run<FusedBiasSoftmax<float>>(static_stream, {.x = static_buffer, .y = static_buffer});
  static_stream.launch_host([] { last_work_ran = true; });
}
