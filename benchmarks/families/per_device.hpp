#pragma once

#include "../table.hpp"

#include <cannpp/cpu.hpp>
#include <cannpp/per_device.hpp>

#include <cstddef>

namespace cannpp::bench {

inline void time_per_device(const Device<Cpu>& device) {
  const PerDeviceOptions options{.workspace_bytes = 1 << 20, .devices = {{device.id()}}};
  heading("One thread per device", "µs");
  row("for_each_device on one open device, with 1 MiB of workspace",
      microseconds([&] { for_each_device<Cpu>(options, [](DeviceWorker<Cpu>&) {}); }));
}

}  // namespace cannpp::bench
