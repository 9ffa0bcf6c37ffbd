#pragma once

#include <cannpp/core/process_local.hpp>

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace cannpp::inline CANNPP_ABI::detail {

/// Lets observers tell that two handles name one shared object, however each was come by. Thread-safe.
class Identities {
 public:
  using Identity = std::shared_ptr<const void>;

  [[nodiscard]] static Identity fresh() { return std::make_shared<char>(); }

  /// That of the object published at `address`. If this process knows none, it becomes `otherwise`.
  static Identity at(const std::string& address, const Identity& otherwise) {
    Identities& all = ProcessLocal<Identities>::get().value;
    const std::lock_guard lock{all.mutex_};
    std::erase_if(all.known_, [](const auto& entry) { return entry.second.expired(); });
    const Identity known = all.known_.try_emplace(address, otherwise).first->second.lock();
    return known ? known : otherwise;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const void>> known_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
