#pragma once

// A runtime's callback may neither call that runtime nor wait for it.

#include <cannpp/core/error.hpp>
#include <cannpp/core/function_ref.hpp>

#include <memory>
#include <string_view>
#include <thread>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// True while this thread runs a user's host function.
inline thread_local bool inside_host_function = false;

inline void forbid_in_host_function() {
  if (inside_host_function) refuse("a host function may not call the library");
}

/// Marks this thread as running a user's callback, for a scope.
class InsideHostFunction {
 public:
  InsideHostFunction() noexcept = default;
  InsideHostFunction(const InsideHostFunction&) = delete;
  InsideHostFunction& operator=(const InsideHostFunction&) = delete;
  ~InsideHostFunction() { inside_host_function = before_; }

 private:
  bool before_ = std::exchange(inside_host_function, true);
};

/// Runs a step that calls the runtime but waits for no stream, by way of another thread if this one may not.
inline void outside_callbacks(std::string_view step, FunctionRef<void()> body) noexcept {
  if (!inside_host_function) return body();
  reporting(step, [&] { std::thread{body}.join(); });
}

/// Deletes an object whose destructor waits for a stream. A callback that did so might wait for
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
