#pragma once

#include <cannpp/observe/checker/report.hpp>

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// One Checker.
struct Listener {
  std::optional<int> device;  ///< Every one, if empty.
  std::shared_ptr<const std::function<void(const Hazard&)>> handler;

  [[nodiscard]] bool hears(int of) const noexcept { return device.value_or(of) == of; }

  friend bool operator==(const Listener&, const Listener&) = default;
};

class Listeners {
 public:
  void add(const Listener& listener) { newest_first_.insert(newest_first_.begin(), listener); }
  void remove(const Listener& listener) { std::erase(newest_first_, listener); }

  [[nodiscard]] bool any_for(int device) const noexcept { return newest_for(device) != nullptr; }

  /// Tells the device's newest Checker, which may throw. `lock` is released meanwhile.
  void tell(const Finding& finding, std::unique_lock<std::mutex>& lock) const {
    const Listener* const listener = newest_for(finding.device);
    if (listener == nullptr) return;
    auto handler = listener->handler;
    lock.unlock();
    if (!*handler) throw Hazard{finding.hazard};
    (*handler)(finding.hazard);
    handler.reset();
    lock.lock();
  }

 private:
  [[nodiscard]] const Listener* newest_for(int device) const noexcept {
    const auto found =
        std::ranges::find_if(newest_first_, [&](const Listener& one) { return one.hears(device); });
    return found != newest_first_.end() ? &*found : nullptr;
  }

  std::vector<Listener> newest_first_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
