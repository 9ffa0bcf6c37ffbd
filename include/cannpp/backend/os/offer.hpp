#pragma once

#include <cannpp/backend/os/address.hpp>
#include <cannpp/backend/os/descriptor.hpp>
#include <cannpp/backend/os/message.hpp>
#include <cannpp/backend/os/mishaps.hpp>
#include <cannpp/backend/os/watcher.hpp>
#include <cannpp/runtime/sharing/shareable.hpp>

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace cannpp::inline CANNPP_ABI::os {

/// The maker's side of a shared file. Thread-safe.
///
/// A request is one datagram, so a stranger can make this process keep nothing. It brings one end of a socket
/// pair, on which the answer goes back and by which each side then sees the other end.
class Offer {
 public:
  Offer(const ParkedFile& file, Mishaps& mishaps, Audience audience)
      : file_{file}, mishaps_{mishaps}, audience_{audience} {
    Descriptor socket = datagram_socket();
    const int on = 1;
    check(::setsockopt(socket.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on), "setsockopt");
    check(address.apply(::bind, socket), "bind");
    const std::lock_guard lock{watcher_->mutex};
    door_.emplace(*watcher_, std::move(socket), [this] { answer(); });
  }

  ~Offer() {
    const std::lock_guard lock{watcher_->mutex};
    door_.reset();
    allowed_.clear();
    guests_.clear();
  }

  const Address address = Address::random();

  /// The list holds the process itself, so a later one with the same number is not on it.
  void allow(pid_t process) {
    const std::lock_guard lock{watcher_->mutex};
    if (find_allowed(process) != nullptr) return;
    Descriptor handle{"pidfd_open", [process] {
                        const long number = ::syscall(SYS_pidfd_open, process, 0);
                        if (number < 0 && errno == ESRCH) refuse("there is no process {}", process);
                        return number;
                      }};
    allowed_.try_emplace(process, *watcher_, std::move(handle), [this, process] { ended(process); });
    mishaps_.set_deserted({});
  }

  void tell_guests(const Message& news) {
    const std::lock_guard lock{watcher_->mutex};
    pass_on(news);
  }

 private:
  using Watch = Watcher::Watch;

  struct Allowed : Watch {
    using Watch::Watch;
    bool came = false;
  };

  Allowed* find_allowed(pid_t process) {
    const auto found = allowed_.find(process);
    if (found == allowed_.end()) return nullptr;
    if (!poll(found->second.file, POLLIN)) return &found->second;
    ended(process);
    return nullptr;
  }

  void answer() {
    auto request = receive(door_->file);
    if (!request || !request->file || request->message.kind != Message::Kind::request ||
        !matches(request->message.secret, address.password)) {
      return;
    }
    const pid_t process = request->sender;
    Allowed* const allowed = find_allowed(process);
    if (allowed == nullptr && audience_ != Audience::any_process) {
      send(request->file, {Message::Kind::refused, process, address.countersign});
      return;
    }
    const Descriptor file = file_.borrow();
    const std::uint64_t id = ++last_guest_;
    const Watch& guest =
        guests_
            .try_emplace(id, *watcher_, std::move(request->file), [this, id, process] { hear(id, process); })
            .first->second;
    if (!send(guest.file, {Message::Kind::granted, process, address.countersign}, file)) {
      guests_.erase(id);
    } else if (allowed != nullptr) {
      allowed->came = true;
    }
  }

  void hear(std::uint64_t guest, pid_t process) {
    Message::Kind kind = Message::Kind::end;
    try {
      const auto received = receive(guests_.at(guest).file);
      if (!received) return;
      kind = received->message.kind;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a broken tie counts as ended
    }
    if (kind == Message::Kind::write_skipped) return note({kind, process}, guest);
    guests_.erase(guest);
    if (kind != Message::Kind::goodbye) note({Message::Kind::process_lost, process});
  }

  void ended(pid_t process) {
    const bool came = allowed_.extract(process).mapped().came;
    if (!came) note({Message::Kind::process_lost, process});
    if (allowed_.empty()) mishaps_.set_deserted("every process on the allow list has ended");
  }

  void note(const Message& news, std::uint64_t source = 0) {
    mishaps_.add(cause_in(news));
    pass_on(news, source);
  }

  void pass_on(const Message& news, std::uint64_t source = 0) const {
    for (const auto& [id, guest] : guests_) {
      if (id != source) send(guest.file, news);
    }
  }

  const ParkedFile& file_;
  Mishaps& mishaps_;
  Audience audience_;

  std::shared_ptr<Watcher> watcher_ = Watcher::shared();  // Its mutex guards the rest.
  std::optional<Watch> door_;
  std::map<pid_t, Allowed> allowed_;
  std::map<std::uint64_t, Watch> guests_;
  std::uint64_t last_guest_ = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::os
