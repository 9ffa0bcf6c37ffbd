#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/runtime/pinning.hpp>

#include <cstddef>

namespace cannpp::inline CANNPP_ABI {

/// The host's own threads copy from any memory, so there is nothing to lock.
template <>
struct Pinning<Cpu> {
  static std::size_t granule() noexcept { return 1; }
  static void pin(Cpu& /*backend*/, void* /*data*/, std::size_t /*bytes*/, bool /*writable*/) noexcept {}
  static void unpin(void* /*data*/) noexcept {}
};

}  // namespace cannpp::inline CANNPP_ABI
