#pragma once

#include <cannpp/core/backend.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

template <Backend B>
struct StreamLease;

template <Backend B>
struct Work;

/// Watches what the users of one device do. Their threads call it, several at once, with the device bound.
template <Backend B>
class Observer {
 public:
  virtual ~Observer() = default;

  /// May refuse the work by throwing. Every observer is asked before any is told `before`.
  virtual void vet(const StreamLease<B>& /*lease*/, const Work<B>& /*work*/) {}

  /// These two surround the call that queues the work, and may queue work of their own. If `before` returns,
  /// `after` follows on the same thread; `queued` is false if the work met an exception in between.
  virtual void before(const StreamLease<B>& /*lease*/, const Work<B>& /*work*/) {}
  virtual void after(const StreamLease<B>& /*lease*/, const Work<B>& /*work*/, bool /*queued*/) noexcept {}

  /// A stream has entered or left the capture with that `capture_id`: as its origin, or by waiting for an
  /// event that was recorded in it. In between, its work, records and waits are shown but do not run, and no
  /// observer may queue work of its own on it. The origin enters first and leaves last.
  virtual void capture_entered(const StreamLease<B>& /*lease*/, std::uint64_t /*capture*/) noexcept {}
  virtual void capture_left(const StreamLease<B>& /*lease*/, std::uint64_t /*capture*/) noexcept {}
};

/// A device's observers. Thread-safe: a call that is under way keeps those that it has started with.
template <Backend B>
class Observers {
 public:
  using List = std::vector<std::shared_ptr<Observer<B>>>;

  /// Null if there are none, which costs one branch to find out.
  [[nodiscard]] std::shared_ptr<const List> current() const {
    if (!any_.load(std::memory_order_relaxed)) [[likely]] {
      return nullptr;
    }
    const std::lock_guard lock{mutex_};
    return list_;
  }

  void add(std::shared_ptr<Observer<B>> observer) {
    change([&](List& list) { list.push_back(std::move(observer)); });
  }

  void remove(const std::shared_ptr<Observer<B>>& observer) {
    change([&](List& list) { std::erase(list, observer); });
  }

 private:
  void change(const auto& edit) {
    const std::lock_guard lock{mutex_};
    auto list = list_ ? std::make_shared<List>(*list_) : std::make_shared<List>();
    edit(*list);
    any_ = !list->empty();
    list_ = std::move(list);
  }

  std::atomic<bool> any_{false};
  mutable std::mutex mutex_;
  std::shared_ptr<const List> list_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
