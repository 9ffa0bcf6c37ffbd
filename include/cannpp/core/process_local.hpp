#pragma once

#include <cannpp/core/version.hpp>

#include <pthread.h>

#include <atomic>
#include <memory>

namespace cannpp::inline CANNPP_ABI::detail {

/// The one T of this process. It is never destroyed, so static objects may use it to the very end. A forked
/// child gets a new one, because the parent's may be locked or may refer to threads that the child lacks.
template <class T>
class ProcessLocal {
 public:
  static ProcessLocal& get() {
    [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, abandon_in_child);
    ProcessLocal* existing = current().load();
    if (existing != nullptr) return *existing;
    auto fresh = std::make_unique<ProcessLocal>();
    fresh->parents_ = abandoned;
    return current().compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
  }

  /// Whether this object belongs to the parent of a fork.
  [[nodiscard]] const bool& inherited() const noexcept { return inherited_; }

  T value;

 private:
  static void abandon_in_child() noexcept {
    if (ProcessLocal* parents = current().exchange(nullptr)) {
      parents->inherited_ = true;
      abandoned = parents;
    }
  }

  /// A function, because nvcc takes a static member of this type for incomplete.
  static std::atomic<ProcessLocal*>& current() noexcept {
    static constinit std::atomic<ProcessLocal*> instance{nullptr};
    return instance;
  }

  static inline ProcessLocal* abandoned = nullptr;

  ProcessLocal* parents_ = nullptr;  // Keeps it reachable for leak checkers.
  bool inherited_ = false;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
