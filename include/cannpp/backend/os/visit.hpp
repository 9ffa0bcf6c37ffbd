#pragma once

#include <cannpp/backend/os/address.hpp>
#include <cannpp/backend/os/descriptor.hpp>
#include <cannpp/backend/os/message.hpp>
#include <cannpp/backend/os/mishaps.hpp>
#include <cannpp/backend/os/watcher.hpp>
#include <cannpp/core/timeout.hpp>

#include <sys/socket.h>

#include <cerrno>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace cannpp::inline CANNPP_ABI::os {

/// The other side of an Offer. Thread-safe.
class Visit {
 public:
  /// Blocks until the maker has answered, and puts its file into `file`.
  Visit(const Address& address, Timeout timeout, Mishaps& mishaps, std::optional<ParkedFile>& file)
      : mishaps_{mishaps} {
    const detail::Deadline deadline{timeout};
    Descriptor tie = request(address, deadline);
    try {
      file.emplace(answer(address, tie, deadline));
    } catch (...) {
      send(tie, {Message::Kind::goodbye});
      throw;
    }
    const std::lock_guard lock{watcher_->mutex};
    maker_.emplace(*watcher_, std::move(tie), [this] { hear(); });
  }

  ~Visit() {
    const std::lock_guard lock{watcher_->mutex};
    if (maker_) send(maker_->file, {Message::Kind::goodbye});
    maker_.reset();
  }

  void tell_maker(const Message& news) {
    const std::lock_guard lock{watcher_->mutex};
    if (maker_) send(maker_->file, news);
  }

 private:
  [[noreturn]] static void stale() {
    refuse(
        "the key is stale: its maker has closed the shared object or ended, is out of reach, or has too many "
        "open files");
  }

  static Descriptor request(const Address& address, const detail::Deadline& deadline) {
    const Descriptor door = datagram_socket();
    if (address.apply(::connect, door) < 0) errno == ECONNREFUSED ? stale() : throw_errno("connect");
    std::pair<Descriptor, Descriptor> ends = socket_pair();
    await(door, POLLOUT, deadline, [&] {
      if (send(door, {Message::Kind::request, 0, address.password}, ends.second)) return true;
      if (errno == ECONNREFUSED || errno == ENOTCONN) stale();
      if (errno != EAGAIN) throw_errno("sendmsg");
      return false;
    });
    return std::move(ends.first);
  }

  static Descriptor answer(const Address& address, const Descriptor& tie, const detail::Deadline& deadline) {
    std::optional<Received> received;
    await(tie, POLLIN, deadline, [&] { return (received = receive(tie)).has_value(); });
    const Message& message = received->message;
    if (!matches(message.secret, address.countersign)) stale();
    if (message.kind != Message::Kind::granted)
      refuse("process {} is not on the allow list", message.process);
    if (!received->file) refuse("this process has too many open files");
    return std::move(received->file);
  }

  void hear() {
    const auto received = receive(maker_->file);
    if (!received) return;
    if (received->message.kind != Message::Kind::end) return mishaps_.add(cause_in(received->message));
    maker_.reset();
    mishaps_.set_deserted("the process that made the shared object has closed it, ended or been killed");
  }

  Mishaps& mishaps_;
  std::shared_ptr<Watcher> watcher_ = Watcher::shared();  // Its mutex guards `maker_`.
  std::optional<Watcher::Watch> maker_;
};

}  // namespace cannpp::inline CANNPP_ABI::os
