#pragma once

// Messages over Unix sockets, each with at most one file. No call but `await` blocks.

#include <cannpp/backend/os/descriptor.hpp>
#include <cannpp/core/timeout.hpp>

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

namespace cannpp::inline CANNPP_ABI::os {

using Secret = std::array<char, 16>;

struct Message {
  enum class Kind : std::int32_t {
    end,  ///< The other side has closed, or sent something else.
    request,
    granted,
    refused,
    goodbye,
    process_lost,
    write_skipped,
  };

  Kind kind = Kind::end;
  pid_t process = 0;
  Secret secret{};
};

struct Received {
  Message message;
  Descriptor file;
  pid_t sender = 0;  ///< As the kernel vouches, on a socket with SO_PASSCRED.
};

inline std::pair<Descriptor, Descriptor> socket_pair() {
  std::pair<Descriptor, Descriptor> ends;
  const NoFork guard;
  std::array<int, 2> numbers{};
  check(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, numbers.data()), "socketpair");
  ends = {Descriptor{numbers[0], guard}, Descriptor{numbers[1], guard}};
  return ends;
}

/// False, with errno set, if it was not sent.
inline bool send(const Descriptor& socket, Message message, const Descriptor& file = {}) noexcept {
  iovec bytes{&message, sizeof message};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
  header.msg_iov = &bytes;
  header.msg_iovlen = 1;
  if (const int number = file.get(); file) {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    cmsghdr* const rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(sizeof number);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  }
  return ::sendmsg(socket.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

/// Empty if nothing has come. The file is missing if this process has no room for another.
inline std::optional<Received> receive(const Descriptor& socket, int flags = 0) {
  Received received;
  iovec bytes{&received.message, sizeof received.message};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred)) + CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
  header.msg_iov = &bytes;
  header.msg_iovlen = 1;
  header.msg_control = control.data();
  header.msg_controllen = control.size();

  const NoFork guard;
  const ssize_t size = ::recvmsg(socket.get(), &header, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  // A reset only says that the other side left something unread. Its last messages are still to come.
  if (size < 0 && (errno == EAGAIN || errno == ECONNRESET)) return std::nullopt;
  if (check(size, "recvmsg") != sizeof received.message) received.message = {};
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_type == SCM_CREDENTIALS) {
      std::memcpy(&received.sender, CMSG_DATA(part) + offsetof(ucred, pid), sizeof received.sender);
    }
    for (std::size_t at = 0; part->cmsg_type == SCM_RIGHTS && CMSG_LEN(at) < part->cmsg_len;
         at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(part) + at, sizeof number);
      if (received.file) {
        ::close(number);
      } else {
        received.file = Descriptor{number, guard};
      }
    }
  }
  return received;
}

/// Whether one of the poll `events` has come. It may return early.
inline bool poll(const Descriptor& file, short events, Milliseconds limit = {}) noexcept {
  pollfd watched{file.get(), events, 0};
  return ::poll(&watched, 1, static_cast<int>(std::ceil(std::min(limit.count(), 1e9)))) > 0;
}

/// Sleeps between calls of `attempt` until that succeeds, or throws TimedOut.
inline void await(const Descriptor& file, short events, const detail::Deadline& deadline,
                  const std::predicate auto& attempt) {
  while (!attempt()) {
    if (deadline.left().count() == 0) deadline.expire();
    poll(file, events, deadline.left());
  }
}

/// A file that is kept in flight in a socket. In the process's table, any process of the same user could open
/// it through /proc/PID/fd; a socket cannot be opened that way. Thread-safe.
class ParkedFile {
 public:
  explicit ParkedFile(const Descriptor& file) {
    auto [entrance, socket] = socket_pair();
    if (!send(entrance, {}, file)) throw_errno("sendmsg");
    socket_ = std::move(socket);
  }

  /// A descriptor to use and close at once.
  [[nodiscard]] Descriptor borrow() const {
    Descriptor file = std::move(receive(socket_, MSG_PEEK).value().file);
    if (!file) refuse("this process has too many open files");
    return file;
  }

 private:
  Descriptor socket_;
};

}  // namespace cannpp::inline CANNPP_ABI::os
