#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/memory/timeline.hpp>
#include <cannpp/runtime/detail/device_state.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>

#include <concepts>
#include <exception>
#include <source_location>
#include <string_view>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// Where the user's code stands in a stream, and what becomes of its exception.
template <Backend B>
class QueuedCode {
 public:
  QueuedCode(const StreamLease<B>& lease, std::source_location where)
      : device_{*lease.device},
        stream_{lease.stream},
        earlier_work_{stream_.timeline.submitted()},
        stops_{stream_.stops_on_host_failure()},
        where_{where} {}

  void start() const noexcept { stream_.timeline.mark_finished(earlier_work_); }

  /// Keeps the exception being handled for the next synchronising call, and returns it for the backend.
  std::exception_ptr fail(std::string_view noun) const noexcept {
    const Error cause = current_error();
    const std::exception_ptr failure =
        std::make_exception_ptr(AsyncError{fmt::format("the {} queued at {}:{} threw: {}", noun,
                                                       where_.file_name(), where_.line(), cause.what()),
                                           cause.code()});
    // A backend that stops throws the failure itself, and must have stopped before it can be resumed.
    stream_.failure.keep(failure, stops_ ? StreamState<B>::all_work : earlier_work_ + 1);
    device_.observers.tell(&Observer<B>::failed, stream_, cause, where_);
    return failure;
  }

 private:
  DeviceState<B>& device_;
  StreamState<B>& stream_;
  Ticket earlier_work_;
  bool stops_;
  std::source_location where_;
};

/// A user's host function on its way through a stream. The stream's timeline owns it, so that its captures
/// are released by a later call and never inside the runtime's callback.
template <Backend B, std::invocable Function>
class HostFunction final : public HostCall {
 public:
  HostFunction(const StreamLease<B>& lease, Function function, std::source_location where)
      : code_{lease, where}, function_{std::move(function)} {}

  std::exception_ptr run() noexcept override {
    code_.start();
    const InsideHostFunction inside;
    try {
      function_();
      return nullptr;
    } catch (...) {
      return code_.fail("host function");
    }
  }

 private:
  QueuedCode<B> code_;
  Function function_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
