#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/runtime/failure_callback.hpp>

namespace cannpp::inline CANNPP_ABI {

/// Cpu has no faults of its own to announce: its work fails only by throwing, which the front end sees.
template <>
class FaultReports<Cpu> {
 public:
  FaultReports(int /*device*/, FaultListener& /*listener*/) noexcept {}

  static int stream_id(Cpu::NativeStream stream) noexcept { return static_cast<int>(stream->id()); }
};

}  // namespace cannpp::inline CANNPP_ABI
