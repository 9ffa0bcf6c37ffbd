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

/// A point in the work of a stream.
template <Backend B>
struct StreamPlace {
  /// After all that is queued now.
  explicit StreamPlace(const StreamLease<B>& lease)
      : device{lease.device.get()},
        stream{&lease.stream},
        earlier_work{stream->timeline.submitted()},
        stops{stream->stops_on_host_failure()} {}

  DeviceState<B>* device;
  StreamState<B>* stream;
  Ticket earlier_work;
  bool stops;
};

/// Where the user's code stands in a stream, and what becomes of its exception. Code in a graph stands where
/// the replay that runs it does.
template <Backend B>
class QueuedCode {
 public:
  QueuedCode(const StreamLease<B>& lease, std::source_location where) : own_{lease}, where_{where} {
    if (const auto recorder = lease.stream.recorder()) of_replay_ = &recorder->replay_place();
  }

  void start() const noexcept { place().stream->timeline.mark_finished(place().earlier_work); }

  /// Keeps the exception being handled for the next synchronising call, and returns it for the backend.
  std::exception_ptr fail(std::string_view noun) const noexcept {
    const Error cause = current_error();
    const std::exception_ptr failure =
        std::make_exception_ptr(AsyncError{fmt::format("the {} queued at {}:{} threw: {}", noun,
                                                       where_.file_name(), where_.line(), cause.what()),
                                           cause.code()});
    // A backend that stops throws the failure itself, and must have stopped before it can be resumed.
    const StreamPlace<B>& at = place();
    at.stream->failure.keep(failure, at.stops ? StreamState<B>::all_work : at.earlier_work + 1);
    at.device->observers.tell(&Observer<B>::failed, *at.stream, cause, where_);
    return failure;
  }

  /// Both, around code that runs in one piece. Null if it succeeds.
  std::exception_ptr run(std::string_view noun, std::invocable auto& code) const noexcept {
    start();
    try {
      code();
      return nullptr;
    } catch (...) {
      return fail(noun);
    }
  }

 private:
  const StreamPlace<B>& place() const noexcept { return of_replay_ != nullptr ? *of_replay_ : own_; }

  StreamPlace<B> own_;
  const StreamPlace<B>* of_replay_ = nullptr;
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
    const InsideHostFunction inside;
    return code_.run("host function", function_);
  }

 private:
  QueuedCode<B> code_;
  Function function_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
