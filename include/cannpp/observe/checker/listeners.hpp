#pragma once

#include <cannpp/observe/checker/order.hpp>
#include <cannpp/observe/checker/report.hpp>

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// One Checker.
struct Listener {
  int device;
  std::shared_ptr<const std::function<void(const Hazard&)>> handler;

  friend bool operator==(const Listener&, const Listener&) = default;
};

class Listeners {
 public:
  void add(const Listener& listener) { newest_first_.insert(newest_first_.begin(), listener); }
  void remove(const Listener& listener) { std::erase(newest_first_, listener); }

  [[nodiscard]] bool any_for(int device) const noexcept {
    return std::ranges::find(newest_first_, device, &Listener::device) != newest_first_.end();
  }

  /// Tells the device's newest Checker, which may throw. `lock` is released meanwhile.
  void tell(const Finding& finding, std::unique_lock<std::mutex>& lock) const {
    const auto listener = std::ranges::find(newest_first_, finding.device, &Listener::device);
    if (listener == newest_first_.end()) return;
    auto handler = listener->handler;
    lock.unlock();
    if (!*handler) throw Hazard{finding.hazard};
    (*handler)(finding.hazard);
    handler.reset();
    lock.lock();
  }

 private:
  std::vector<Listener> newest_first_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
