#pragma once

#include <cannpp/backend/os/descriptor.hpp>
#include <cannpp/backend/os/message.hpp>
#include <cannpp/runtime/sharing/key.hpp>

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

namespace cannpp::inline CANNPP_ABI::os {

/// Where a file is on offer: a socket in the abstract namespace, which has no path and ends with its process.
/// Anybody can list such names, and take one over once it is free. So each side also proves that it has the
/// key.
struct Address {
  Secret name;
  Secret password;
  Secret countersign;

  static Address random() {
    Address address{};
    check(::getentropy(&address, sizeof address), "getentropy");
    return address;
  }

  static Address from_bytes(std::string_view bytes) {
    Address address{};
    if (bytes.size() != sizeof address) detail::Key::malformed();
    std::memcpy(&address, bytes.data(), sizeof address);
    return address;
  }

  [[nodiscard]] std::string bytes() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }

  /// The result of `bind` or `connect` with this name.
  int apply(int (*call)(int, const sockaddr*, socklen_t), const Descriptor& socket) const {
    const std::string text = "cannpp-" + detail::to_hex({name.data(), name.size()});
    sockaddr_un where{AF_UNIX, {}};
    text.copy(&where.sun_path[1], text.size());
    return call(socket.get(), reinterpret_cast<const sockaddr*>(&where),
                static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + text.size()));
  }
};

/// Takes the same time wherever they differ.
inline bool matches(const Secret& given, const Secret& wanted) noexcept {
  int difference = 0;
  for (std::size_t at = 0; at < wanted.size(); ++at) difference |= given[at] ^ wanted[at];
  return difference == 0;
}

inline Descriptor datagram_socket() {
  return {"socket", [] { return ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); }};
}

/// The cause that a `process_lost` or `write_skipped` message gives a wait.
inline std::string cause_in(const Message& news) {
  if (news.kind == Message::Kind::write_skipped) {
    return fmt::format("process {} skipped a write_value to this memory, as its stream had failed",
                       news.process);
  }
  return fmt::format("process {} was killed, or ended without closing the shared object", news.process);
}

}  // namespace cannpp::inline CANNPP_ABI::os
