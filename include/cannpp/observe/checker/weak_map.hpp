#pragma once

#include <cannpp/core/version.hpp>

#include <cstddef>
#include <map>
#include <memory>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// A value for each of the user's objects, without keeping them alive or confusing them by their addresses.
template <class Value>
class WeakMap {
 public:
  [[nodiscard]] Value& operator[](const std::shared_ptr<const void>& object) {
    if (values_.size() > sweep_at_) {
      std::erase_if(values_, [](const auto& known) { return known.first.expired(); });
      sweep_at_ = 2 * values_.size();
    }
    return values_[object];
  }

 private:
  std::map<std::weak_ptr<const void>, Value, std::owner_less<>> values_;
  std::size_t sweep_at_ = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
