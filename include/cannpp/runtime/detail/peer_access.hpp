#pragma once

#include <cannpp/core/error.hpp>

namespace cannpp::inline CANNPP_ABI::detail {

/// For `enable_peer_access`, and for a backend whose copies between devices need that access.
[[noreturn]] inline void refuse_peer_access(int device, int peer) {
  refuse("device {} cannot access the memory of device {}", device, peer);
}

}  // namespace cannpp::inline CANNPP_ABI::detail
