#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/runtime/detail/device_state.hpp>
#include <cannpp/runtime/stream.hpp>

#include <concepts>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <stop_token>
#include <type_traits>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// Host functions that run on a thread of the user's: whichever calls `serve`. Any thread may call any
/// member, and streams of any devices may share one queue.
class CallbackQueue {
 public:
  CallbackQueue() = default;
  CallbackQueue(const CallbackQueue&) = delete;
  CallbackQueue& operator=(const CallbackQueue&) = delete;

  /// Functions that have not run become failures of their streams, which so cannot hang. Calls of `serve`
  /// that are under way return.
  ~CallbackQueue() {
    const std::lock_guard lock{state_->mutex};
    state_->closed = true;
    for (Call& call : state_->due) call.done.set_value(abandoned());
    state_->due.clear();
    state_->changed.notify_all();
  }

  /// As `Stream::launch_host`, except for the thread. The stream stands still until `function` is served.
  template <Backend B, class Function>
    requires std::invocable<std::decay_t<Function>&>
  void launch(const Stream<B>& stream, Function&& function, Where where = Where::current()) const {
    stream.launch_host(
        [state = state_, function = std::forward<Function>(function)]() mutable {
          if (const auto failure = state->hand_over([&] { function(); }).get())
            std::rethrow_exception(failure);
        },
        where);
  }

  /// Runs the next function that is due. False if none came in time.
  bool serve(Timeout timeout = {}, Where where = Where::current()) const {
    return serve_next(state_, {}, timeout, where);
  }

  /// Serves until asked to stop, as a `std::jthread` is when it dies.
  void serve(const std::stop_token& stop, Where where = Where::current()) const {
    const std::shared_ptr<State> state = state_;
    while (serve_next(state, stop, {}, where)) {
    }
  }

 private:
  struct Call {
    std::function<void()> function;
    std::promise<std::exception_ptr> done;  // A value, so that the server keeps no share in it.
  };

  struct State {
    std::future<std::exception_ptr> hand_over(std::function<void()> function) {
      const std::lock_guard lock{mutex};
      if (closed) std::rethrow_exception(abandoned());
      changed.notify_all();  // The first to wake may have been asked to stop.
      return due.emplace_back(Call{std::move(function), {}}).done.get_future();
    }

    std::mutex mutex;
    std::condition_variable_any changed;
    std::deque<Call> due;
    bool closed = false;
  };

  static std::exception_ptr abandoned() {
    return std::make_exception_ptr(Error{"its CallbackQueue was destroyed before it was served"});
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): the queue may be destroyed meanwhile
  static bool serve_next(std::shared_ptr<State> state, const std::stop_token& stop, Timeout timeout,
                         Where where) {
    detail::located({"CallbackQueue::serve", where}, detail::forbid_in_host_function);
    std::unique_lock lock{state->mutex};
    const auto woken = [&] { return state->closed || !state->due.empty(); };
    if (timeout.limited()) {
      state->changed.wait_for(lock, stop, timeout.limit(), woken);
    } else {
      state->changed.wait(lock, stop, woken);
    }
    if (state->due.empty() || stop.stop_requested()) return false;
    Call call = std::move(state->due.front());
    state->due.pop_front();
    lock.unlock();

    const detail::InsideHostFunction inside;
    std::exception_ptr failure;
    try {
      call.function();
    } catch (...) {
      failure = std::current_exception();
    }
    call.done.set_value(std::move(failure));
    return true;
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace cannpp::inline CANNPP_ABI
