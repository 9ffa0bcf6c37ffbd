#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <source_location>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

template <Backend B>
struct Allocation;

template <Backend B>
class DeviceState;

template <Backend B>
class EventState;

template <Backend B>
struct StreamLease;

template <Backend B>
class StreamState;

template <Backend B>
struct Work;

/// What the host does with some bytes of pinned memory.
struct HostAccess {
  enum class Extent {
    element,  ///< It uses exactly these bytes.
    range,    ///< It has a pointer, and may use any of them.
  };

  const CallSite& site;
  const void* data;
  std::size_t bytes;
  Extent extent;
  bool writable;
};

/// What begins, in `GraphBuilder::parallel`.
enum class ParallelStep { first, second, after_both };

/// Watches what the users of one device do. Their threads call it, several at once. The device is bound,
/// except in the calls about memory.
template <Backend B>
class Observer {
 public:
  virtual ~Observer() = default;

  /// May refuse the work by throwing. Every observer is asked before any is told `before`. If `vet` returns,
  /// `settle` follows on the same thread, before any observer is told `after`.
  virtual void vet(const StreamLease<B>& /*lease*/, const Work<B>& /*work*/) {}
  virtual void settle(const StreamLease<B>& /*lease*/, const Work<B>& /*work*/, bool /*queued*/) noexcept {}

  /// These two surround the call that queues the work, and may queue work of their own, which no observer
  /// sees. If `before` returns, `after` follows on the same thread; `queued` is false if the work met an
  /// exception in between.
  virtual void before(const StreamLease<B>& /*lease*/, const Work<B>& /*work*/) {}
  virtual void after(const StreamLease<B>& /*lease*/, const Work<B>& /*work*/, bool /*queued*/) noexcept {}

  /// The work that was queued at `where` has thrown. Called by the thread that ran it, with no device bound.
  virtual void failed(const StreamState<B>& /*stream*/, const Error& /*cause*/,
                      std::source_location /*where*/) noexcept {}

  /// A stream has entered or left the capture with that `capture_id`: as its origin, or by waiting for an
  /// event that was recorded in it. In between, its work, records and waits are shown but do not run, and no
  /// observer may queue work of its own on it. The origin enters first and leaves last.
  virtual void capture_entered(const StreamLease<B>& /*lease*/, std::uint64_t /*capture*/) noexcept {}
  virtual void capture_left(const StreamLease<B>& /*lease*/, std::uint64_t /*capture*/) noexcept {}

  virtual void parallel_step(const StreamLease<B>& /*lease*/, ParallelStep /*step*/) {}

  /// Only of streams that the library owns. A destroyed one has been waited for.
  virtual void stream_created(const StreamLease<B>& /*lease*/, const CallSite& /*site*/) {}
  virtual void stream_destroyed(const StreamLease<B>& /*lease*/) noexcept {}

  /// The first two come with the event's lock held, so in the order in which they took effect.
  virtual void event_recorded(const StreamLease<B>& /*lease*/, const EventState<B>& /*event*/) {}
  virtual void event_awaited(const StreamLease<B>& /*lease*/, const EventState<B>& /*event*/) {}
  virtual void event_destroyed(const EventState<B>& /*event*/) noexcept {}

  /// The user is about to wait for the work queued so far, or to ask after it. The result, unless empty, is
  /// called if that work proves to have ended, and may throw. The library's own polling is never shown.
  using Ended = std::function<void()>;
  virtual Ended host_awaits(const StreamLease<B>& /*lease*/) { return {}; }
  virtual Ended host_awaits(const EventState<B>& /*event*/) { return {}; }
  virtual Ended host_awaits(const DeviceState<B>& /*device*/) { return {}; }

  /// Only of memory from a pool.
  virtual void allocated(const Allocation<B>& /*memory*/, std::size_t /*bytes*/) {}

  /// The last view of pooled or shared memory has gone, perhaps with work in flight.
  virtual void released(const Allocation<B>& /*memory*/) noexcept {}

  /// A PinScope has waited for the work on its memory.
  virtual void loan_ended(const Allocation<B>& /*memory*/) noexcept {}

  /// The user has taken a raw pointer into the memory.
  virtual void handed_out(const Allocation<B>& /*memory*/) noexcept {}

  /// May refuse the access by throwing.
  virtual void host_touches(const std::shared_ptr<Allocation<B>>& /*memory*/, const HostAccess& /*access*/) {}
};

/// True while this thread plans or queues work that observers know by its description. The pointers that it
/// takes meanwhile, and what observers do, are not the user's doing.
inline thread_local bool acting_for_library = false;

/// A device's observers. Thread-safe: a call that is under way keeps those that it has started with.
template <Backend B>
class Observers {
 public:
  using List = std::vector<std::shared_ptr<Observer<B>>>;

  /// The one branch that a call pays when nobody watches.
  [[nodiscard]] bool any() const noexcept { return any_.load(std::memory_order_relaxed); }

  /// Whether this thread's present doings are to be shown.
  [[nodiscard]] bool watching() const noexcept { return any() && !acting_for_library; }

  /// Null unless `watching`.
  [[nodiscard]] std::shared_ptr<const List> current() const {
    if (!watching()) [[likely]] {
      return nullptr;
    }
    return list();
  }

  /// Calls one member of each observer.
  template <class... Parameters>
  void tell(void (Observer<B>::*news)(Parameters...), const auto&... arguments) const {
    if (any()) [[unlikely]] {
      const auto observers = list();
      for (const auto& observer : *observers) ((*observer).*news)(arguments...);
    }
  }

  /// Does nothing if it is there already.
  void add(std::shared_ptr<Observer<B>> observer) {
    change([&](List& list) {
      if (std::ranges::find(list, observer) == list.end()) list.push_back(std::move(observer));
    });
  }

  void remove(const std::shared_ptr<Observer<B>>& observer) {
    change([&](List& list) { std::erase(list, observer); });
  }

 private:
  [[gnu::noinline]] std::shared_ptr<const List> list() const {
    const std::lock_guard lock{mutex_};
    return list_;
  }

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

/// A scope in which `acting_for_library` holds, if anyone watches.
class LibraryScope {
 public:
  template <Backend B>
  explicit LibraryScope(const Observers<B>& observers) noexcept : outermost_{observers.watching()} {
    if (outermost_) acting_for_library = true;
  }

  LibraryScope(const LibraryScope&) = delete;
  LibraryScope& operator=(const LibraryScope&) = delete;

  ~LibraryScope() {
    if (outermost_) acting_for_library = false;
  }

 private:
  bool outermost_;
};

/// Made just before the user waits for a stream, an event or a device, or asks whether it is ready.
class HostWait {
 public:
  template <Backend B>
  HostWait(const Observers<B>& observers, const auto& target) {
    if (const auto watching = observers.current()) [[unlikely]] {
      observers_ = watching;
      for (const auto& observer : *watching) {
        if (auto ended = observer->host_awaits(target)) ended_.push_back(std::move(ended));
      }
    }
  }

  /// The work has ended, well or not. A wait that timed out does not call this. An observer may throw here.
  void ended() const {
    for (const auto& tell : ended_) tell();
  }

 private:
  std::shared_ptr<const void> observers_;  // Kept alive for `ended_`.
  std::vector<std::function<void()>> ended_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
