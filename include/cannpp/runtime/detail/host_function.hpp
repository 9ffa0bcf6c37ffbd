#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/memory/timeline.hpp>
#include <cannpp/runtime/detail/device_state.hpp>
#include <cannpp/runtime/detail/stream_state.hpp>

#include <concepts>
#include <exception>
#include <source_location>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// A user's host function on its way through a stream. The stream's timeline owns it, so that its captures
/// are released by a later call and never inside the runtime's callback.
template <Backend B, std::invocable Function>
class HostFunction final : public HostCall {
 public:
  HostFunction(StreamState<B>& stream, Function function, std::source_location where)
      : stream_{stream},
        earlier_work_{stream.timeline.submitted()},
        function_{std::move(function)},
        where_{where} {}

  std::exception_ptr run() noexcept override {
    stream_.timeline.mark_finished(earlier_work_);
    std::exception_ptr failure;
    inside_host_function = true;
    try {
      function_();
    } catch (...) {
      const Error cause = current_error();
      failure =
          std::make_exception_ptr(AsyncError{fmt::format("the host function queued at {}:{} threw: {}",
                                                         where_.file_name(), where_.line(), cause.what()),
                                             cause.code()});
      // A backend that stops throws the failure itself, and must have stopped before it can be resumed.
      stream_.failure.keep(failure, StopsOnFailure<B> ? StreamState<B>::all_work : earlier_work_ + 1);
    }
    inside_host_function = false;
    return failure;
  }

 private:
  StreamState<B>& stream_;
  Ticket earlier_work_;
  Function function_;
  std::source_location where_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
