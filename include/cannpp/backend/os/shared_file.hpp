#pragma once

#include <cannpp/backend/os/address.hpp>
#include <cannpp/backend/os/descriptor.hpp>
#include <cannpp/backend/os/message.hpp>
#include <cannpp/backend/os/mishaps.hpp>
#include <cannpp/backend/os/offer.hpp>
#include <cannpp/backend/os/visit.hpp>
#include <cannpp/runtime/sharing/shareable.hpp>

#include <unistd.h>

#include <mutex>
#include <optional>
#include <string>

namespace cannpp::inline CANNPP_ABI::os {

/// A file of this process that others may ask for, or one that it got from another. Thread-safe.
class SharedFile {
 public:
  explicit SharedFile(const Descriptor& file) : file_{std::in_place, file} {}

  explicit SharedFile(const Invitation& invitation) {
    visit_.emplace(Address::from_bytes(invitation.address), invitation.timeout, mishaps, file_);
  }

  Mishaps mishaps;

  [[nodiscard]] Descriptor borrow() const { return file_->borrow(); }

  std::string publish(Audience audience) {
    const std::lock_guard lock{mutex_};
    return offer_.emplace(*file_, mishaps, audience).address.bytes();
  }

  void allow(ProcessId process) { offer_->allow(process); }

  /// Fails the waits of every process that has the file, as `Mishaps::add` does.
  void report_skipped_write() {
    const Message news{Message::Kind::write_skipped, ::getpid()};
    mishaps.add(cause_in(news));
    const std::lock_guard lock{mutex_};
    if (offer_) offer_->tell_guests(news);
    if (visit_) visit_->tell_maker(news);
  }

 private:
  std::optional<ParkedFile> file_;
  std::mutex mutex_;
  std::optional<Offer> offer_;
  std::optional<Visit> visit_;
};

}  // namespace cannpp::inline CANNPP_ABI::os
