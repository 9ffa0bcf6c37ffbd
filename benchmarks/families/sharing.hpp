#pragma once

#include <cannpp/cpu/sharing.hpp>
#include <cannpp/cpu/signal.hpp>

#include <chrono>
#include <cstdint>
#include <ctime>
#include <string>
#include <thread>
#include <tuple>

#include "../table.hpp"

namespace cannpp::bench {

/// Both ends are in this process, and take the same sockets, mappings and futexes as two would.
inline void time_sharing(const Device<Cpu>& device) {
  using Words = SharedBuffer<std::uint64_t, Cpu>;
  const Stream here{device};
  const Stream there{device};
  Words words{device, 1 << 17, Audience::any_process};
  Words opened = Words::open(device, words.key());
  const SharedNotify ping{device, Audience::any_process};
  const SharedNotify pong{device, Audience::any_process};
  const auto their_ping = SharedNotify<Cpu>::open(device, ping.key());
  const auto their_pong = SharedNotify<Cpu>::open(device, pong.key());

  heading("Between processes", "µs");
  row("Make a `SharedBuffer` of 1 MiB and its key",
      microseconds([&] { std::ignore = Words{device, 1 << 17}.key(); }));
  row("Open and close it", microseconds([&, key = words.key()] { std::ignore = Words::open(device, key); }));
  row("A notify there and back", microseconds([&] {
        their_ping.wait(there);
        their_pong.raise(there);
        ping.raise(here);
        pong.wait(here);
        here.synchronize();
      }));
  std::uint64_t round = 0;
  row("A value there and back", microseconds([&] {
        wait_value(there, opened.view({1}), Until::at_least, ++round);
        write_value(there, opened.view({1}, 8), round);
        write_value(here, words.view({1}), round);
        wait_value(here, words.view({1}, 8), Until::at_least, round);
        here.synchronize();
      }));

  const auto processor_time_per_second = [] {
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds{500});
    return 2e6 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  };
  their_ping.wait(there);
  row("Processor time per second of a wait for a notify", processor_time_per_second());
  ping.raise(here);
  wait_value(there, opened.view({1}), Until::equal, 0);
  row("Processor time per second of a wait for a value", processor_time_per_second());
  write_value(here, words.view({1}), 0);
}

}  // namespace cannpp::bench
