#pragma once

#include <cannpp/backend/os/descriptor.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/process_local.hpp>

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace cannpp::inline CANNPP_ABI::os {

/// The one thread that sleeps on all of a process's ties to others. It lives while something is shared.
class Watcher {
 public:
  static std::shared_ptr<Watcher> shared() {
    auto& [registry_mutex, current] = detail::ProcessLocal<Registry>::get().value;
    const std::lock_guard lock{registry_mutex};
    std::shared_ptr<Watcher> watcher = current.lock();
    if (!watcher) current = watcher = std::make_shared<Watcher>();
    return watcher;
  }

  Watcher() {
    add(stop_, stop_id);
    try {
      thread_ = std::thread{[this] { serve(); }};
    } catch (const std::system_error& error) {
      refuse("cannot start a thread for sharing: {}", error.what());
    }
  }

  ~Watcher() {
    ::eventfd_write(stop_.get(), 1);
    thread_.join();
  }

  /// Held while a handler runs, and by whoever makes or destroys a Watch.
  std::mutex mutex;

  /// Calls a handler, which must not block, whenever a file has something to read. The handler may destroy
  /// it.
  class Watch {
   public:
    Watch(Watcher& watcher, Descriptor watched, std::function<void()> handler)
        : file{std::move(watched)}, watcher_{watcher}, id_{++watcher.last_id_} {
      watcher.add(file, id_);
      watcher.handlers_.emplace(id_, std::move(handler));
    }

    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    ~Watch() {
      ::epoll_ctl(watcher_.epoll_.get(), EPOLL_CTL_DEL, file.get(), nullptr);
      watcher_.handlers_.erase(id_);
    }

    const Descriptor file;

   private:
    Watcher& watcher_;
    std::uint64_t id_;
  };

 private:
  struct Registry {
    std::mutex mutex;
    std::weak_ptr<Watcher> current;
  };

  static constexpr std::uint64_t stop_id = 0;

  void add(const Descriptor& file, std::uint64_t id) const {
    epoll_event event{EPOLLIN, {.u64 = id}};
    check(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, file.get(), &event), "epoll_ctl");
  }

  void serve() noexcept {
    while (true) {
      epoll_event event{};
      const int count = ::epoll_wait(epoll_.get(), &event, 1, -1);
      if (count < 0 && errno == EINTR) continue;
      const std::uint64_t id = event.data.u64;
      if (count < 0 || id == stop_id) return;
      const std::lock_guard lock{mutex};
      const auto handler = handlers_.find(id);
      if (handler != handlers_.end())
        detail::reporting("serving another process", std::function{handler->second});
    }
  }

  Descriptor epoll_{"epoll_create1", [] { return ::epoll_create1(EPOLL_CLOEXEC); }};
  Descriptor stop_{"eventfd", [] { return ::eventfd(0, EFD_CLOEXEC); }};
  std::map<std::uint64_t, std::function<void()>> handlers_;
  std::uint64_t last_id_ = stop_id;
  std::thread thread_;
};

}  // namespace cannpp::inline CANNPP_ABI::os
