#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/runtime/devices.hpp>

#include <chrono>

namespace cannpp::inline CANNPP_ABI {

/// All of Cpu's devices live in the host's memory, and so reach each other's.
template <>
struct DeviceQueries<Cpu> {
  static DeviceInfo info(const Cpu& backend) {
    return {fmt::format("CPU ({})", backend.instruction_set()), RunMode::host};
  }

  static bool can_access(const Cpu& /*backend*/, int /*peer*/) noexcept { return true; }
  static void enable_access(const Cpu& /*backend*/, int /*peer*/) noexcept {}

  static std::chrono::nanoseconds timestamp(Cpu::NativeEvent event) {
    const auto record = event->latest();
    if (!record->done()) refuse("the event was recorded again while its time was being read");
    return record->time.time_since_epoch();
  }
};

}  // namespace cannpp::inline CANNPP_ABI
