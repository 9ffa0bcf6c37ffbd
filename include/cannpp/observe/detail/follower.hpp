#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/observe/detail/tracker.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/observer.hpp>
#include <cannpp/runtime/detail/work.hpp>
#include <cannpp/runtime/device.hpp>

#include <algorithm>
#include <concepts>
#include <exception>
#include <memory>
#include <mutex>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// An observer that follows work to its end, on a thread of its own. Thread-safe.
template <Backend B, class Job>
class Follower : public Observer<B>, public Tracker<B, Job>::Listener {
 public:
  using Claim = typename Tracker<B, Job>::Claim;

  Follower(const DevicePtr<B>& home, const StampLimits& limits) : device{home}, tracker{home, limits} {}

  const DevicePtr<B> device;
  Tracker<B, Job> tracker;

  /// The thread's last call. Lets go of the user's callback, and throws if that has missed anything.
  virtual void finish() = 0;

  /// Throws the first failure since the last one thrown, if there is one.
  void throw_failure() {
    std::unique_lock lock{mutex_};
    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    lock.unlock();
    if (failure) std::rethrow_exception(failure);
  }

  /// Whether the scope was destroyed by its own callback, which is then not called again. For the thread.
  bool abandoned = false;

 protected:
  /// For a step whose failure no call is there to throw.
  void keeping_failure(const std::invocable auto& step) noexcept {
    try {
      step();
    } catch (const Error&) {
      keep(std::current_exception());
    } catch (...) {
      keep(std::make_exception_ptr(current_error()));
    }
  }

  void call_user(const std::invocable auto& callback) const {
    const InsideHostFunction inside;
    try {
      if (!abandoned) callback();
    } catch (...) {
      const Error cause = current_error();
      throw AsyncError{fmt::format("the callback threw: {}", cause.what()), cause.code()};
    }
  }

  /// Keeps a claim from `before` until `after`.
  void park(const Work<B>& work, std::unique_ptr<Claim> claim) {
    const std::lock_guard lock{mutex_};
    parked_.emplace_back(&work, std::move(claim));
  }

  /// Null if there is none.
  std::unique_ptr<Claim> unpark(const Work<B>& work) noexcept {
    const std::lock_guard lock{mutex_};
    const auto entry = std::ranges::find(parked_, &work, &Parked::first);
    if (entry == parked_.end()) return nullptr;
    std::unique_ptr<Claim> claim = std::move(entry->second);
    parked_.erase(entry);
    return claim;
  }

 private:
  using Parked = std::pair<const Work<B>*, std::unique_ptr<Claim>>;

  void could_not_read() noexcept final {
    keeping_failure([] { throw; });
  }

  void keep(std::exception_ptr failure) noexcept {
    const std::lock_guard lock{mutex_};
    if (!failure_) failure_ = std::move(failure);
  }

  std::mutex mutex_;
  std::exception_ptr failure_;
  std::vector<Parked> parked_;
};

/// Has a Follower watch a device for a scope.
template <class Watcher>
class Following {
 public:
  /// `make(home)` returns the watcher. It runs with the device bound.
  template <Backend B, std::invocable<const DevicePtr<B>&> Make>
  Following(const Device<B>& device, const CallSite& site, const Make& make) : name_{site.name} {
    const DevicePtr<B>& home = Internals::home(device, site);
    home->call(site, [&] {
      watcher_ = make(home);
      watcher_->tracker.start();
      start_thread();
      home->observers.add(watcher_);
    });
  }

  Following(const Following&) = delete;
  Following& operator=(const Following&) = delete;

  ~Following() {
    if (watcher_->device->inherited()) {
      std::ignore = thread_.release();  // It is the parent's.
      return;
    }
    watcher_->device->observers.remove(watcher_);
    watcher_->tracker.close();
    if (thread_->get_id() == std::this_thread::get_id()) {
      watcher_->abandoned = true;
      thread_->detach();
    } else {
      thread_->join();
    }
  }

  Watcher* operator->() const noexcept { return watcher_.get(); }

  /// Waits for the work seen so far, and throws the watcher's own failure.
  void flush(const CallSite& site, Timeout timeout) const {
    watcher_->device->call(site, [&] {
      watcher_->tracker.flush(Deadline{timeout});
      watcher_->throw_failure();
    });
  }

 private:
  void start_thread() {
    try {
      thread_ = std::make_unique<std::thread>([watcher = watcher_, name = name_] {
        watcher->tracker.serve(*watcher);
        reporting(name, [&] { watcher->throw_failure(); });
        reporting(name, [&] { watcher->finish(); });
      });
    } catch (const std::system_error& error) {
      refuse("cannot start a thread: {}", error.what());
    }
  }

  std::string_view name_;
  std::shared_ptr<Watcher> watcher_;
  std::unique_ptr<std::thread> thread_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
