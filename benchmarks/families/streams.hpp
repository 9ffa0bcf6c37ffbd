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
  const auto time = [](std::string_view what, const auto& call) { row(what, 1e3 * microseconds(call)); };
  const Stream stream{device};
  time("`default_stream`, and its end", [&] { std::ignore = default_stream(device); });
  time("`ready`", [&] { std::ignore = stream.ready(); });
  time("`synchronize` with a timeout, idle", [&] { stream.synchronize(std::chrono::seconds{1}); });
  time("host function, `synchronize`", [&] {
    stream.launch_host([] {});
    stream.synchronize();
  });

  const CallbackQueue callbacks;
  time("callback on the user's thread, `synchronize`", [&] {
    callbacks.launch(stream, [] {});
    callbacks.serve();
    stream.synchronize();
  });
}

}  // namespace cannpp::bench
