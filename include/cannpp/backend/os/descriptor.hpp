#pragma once

// The folder backend/os is how backends whose memory is a file descriptor share it between Linux processes.

#include <cannpp/core/error.hpp>

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <concepts>
#include <mutex>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_set>
#include <utility>

namespace cannpp::inline CANNPP_ABI::os {

[[noreturn, gnu::cold]] inline void throw_errno(std::string_view call) {
  const int code = errno;
  const std::string message = fmt::format("{} failed: {}", call, std::generic_category().message(code));
  if (code == ENOMEM) throw OutOfMemory{message, code};
  throw Error{message, code};
}

/// Passes on the result of a system call, or throws its failure.
template <std::signed_integral Result>
Result check(Result result, std::string_view call) {
  if (result < 0) throw_errno(call);
  return result;
}

/// Keeps `fork` waiting while it lives, so that no child gets what is not yet marked as the parent's alone.
/// No Descriptor may be destroyed meanwhile.
class NoFork {
 public:
  NoFork() : lock_{table_.mutex} {}

 private:
  friend class Descriptor;

  struct Table {
    std::mutex mutex;
    std::unordered_set<int> open;
  };

  /// Never destroyed, so that static objects can close to the end.
  static Table& table() {
    static Table* const only = [] {
      auto* const made = new Table;
      ::pthread_atfork([] { table().mutex.lock(); }, [] { table().mutex.unlock(); },
                       [] {
                         for (const int number : table().open) ::close(number);
                         table().open.clear();
                         table().mutex.unlock();
                       });
      return made;
    }();
    return *only;
  }

  Table& table_ = table();
  std::lock_guard<std::mutex> lock_;
};

/// An open file that a forked child does not have. The child would otherwise be on every allow list, and
/// would hide its parent's death from the other side.
class Descriptor {
 public:
  Descriptor() = default;

  /// Takes over a file that was opened with close-on-exec while `guard` lived.
  Descriptor(int number, const NoFork& guard) : number_{number}, table_{&guard.table_} {
    table_->open.insert(number);
  }

  /// The same for the result of the system call that `open` makes.
  Descriptor(std::string_view call, const std::invocable auto& open) {
    const NoFork guard;
    *this = Descriptor{check(static_cast<int>(open()), call), guard};
  }

  Descriptor(Descriptor&& other) noexcept { *this = std::move(other); }

  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(table_, other.table_);
    return *this;
  }

  ~Descriptor() {
    if (table_ == nullptr) return;
    const std::lock_guard lock{table_->mutex};
    table_->open.erase(number_);
    ::close(number_);
  }

  [[nodiscard]] int get() const noexcept { return number_; }
  explicit operator bool() const noexcept { return table_ != nullptr; }

 private:
  int number_ = -1;
  NoFork::Table* table_ = nullptr;  // That of the shared library which opened it.
};

}  // namespace cannpp::inline CANNPP_ABI::os
