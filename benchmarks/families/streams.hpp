#pragma once

#include <cannpp/cpu/callback.hpp>
#include <cannpp/cpu/devices.hpp>

#include <chrono>
#include <thread>
#include <tuple>

#include "../table.hpp"

namespace cannpp::bench {

inline void time_streams(const Device<Cpu>& device) {
  heading("Streams and callbacks", "ns");
  const Stream stream{device};
  nanosecond_row("`default_stream`, and its end", [&] { std::ignore = default_stream(device); });
  nanosecond_row("`ready`", [&] { std::ignore = stream.ready(); });
  nanosecond_row("`synchronize` with a timeout, idle", [&] { stream.synchronize(std::chrono::seconds{1}); });
  nanosecond_row("host function, `synchronize`", [&] {
    stream.launch_host([] {});
    stream.synchronize();
  });

  const CallbackQueue callbacks;
  nanosecond_row("callback on the user's thread, `synchronize`", [&] {
    callbacks.launch(stream, [] {});
    callbacks.serve();
    stream.synchronize();
  });
}

}  // namespace cannpp::bench
