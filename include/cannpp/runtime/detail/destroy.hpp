#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/device_state.hpp>

#include <memory>
#include <string_view>
#include <thread>

namespace cannpp::inline CANNPP_ABI::detail {

/// Deletes an object whose destructor waits or calls the runtime. A callback that did so might wait for
/// itself. So there the error handler hears of it, and another thread deletes the object.
template <class T>
void destroy_outside_callbacks(std::string_view destructor, T* object) noexcept {
  if (!inside_host_function) return delete object;
  reporting(destructor, [object] {
    std::thread{std::default_delete<T>{}, object}.detach();
    forbid_in_host_function();
  });
}

}  // namespace cannpp::inline CANNPP_ABI::detail
