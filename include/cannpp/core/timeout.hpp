#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/core/function_ref.hpp>

#include <algorithm>
#include <chrono>
#include <thread>

namespace cannpp::inline CANNPP_ABI {

using Milliseconds = std::chrono::duration<double, std::milli>;

/// A blocking call gave up. The work that it waited for goes on, and nothing else has changed.
class TimedOut : public Error {
 public:
  using Error::Error;
};

/// How long a call may block. Any `std::chrono` duration converts to it, and the default is no limit. With
/// zero or less, the call looks once.
class Timeout {
 public:
  constexpr Timeout() noexcept = default;

  template <class Rep, class Period>
  constexpr Timeout(std::chrono::duration<Rep, Period> limit) noexcept : limit_{limit} {}

  /// A century counts as no limit, so that `duration::max()` overflows no clock.
  [[nodiscard]] constexpr bool limited() const noexcept { return limit_ < std::chrono::years{100}; }
  [[nodiscard]] constexpr Milliseconds limit() const noexcept { return std::max(limit_, Milliseconds{0}); }

 private:
  Milliseconds limit_ = Milliseconds::max();
};

namespace detail {

/// A Timeout that has started to run.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  Deadline() = default;
  explicit Deadline(Timeout timeout) noexcept
      : timeout_{timeout}, start_{timeout.limited() ? Clock::now() : Clock::time_point{}} {}

  [[nodiscard]] bool limited() const noexcept { return timeout_.limited(); }

  /// Never negative.
  [[nodiscard]] Milliseconds left() const noexcept {
    return std::max<Milliseconds>(timeout_.limit() - (Clock::now() - start_), Milliseconds{0});
  }

  /// Asks `done` until it says yes, or the time is up. A nap is short against the time already waited.
  [[nodiscard]] bool poll(FunctionRef<bool()> done) const {
    constexpr Milliseconds longest_nap{2};
    for (const auto begun = Clock::now(); !done();) {
      const Milliseconds nap = std::min({Milliseconds{Clock::now() - begun} / 8, longest_nap, left()});
      if (left() == Milliseconds{0}) return done();
      if (nap < std::chrono::microseconds{10}) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(nap);
      }
    }
    return true;
  }

  [[noreturn, gnu::cold]] void expire() const {
    throw TimedOut{fmt::format("the wait timed out after {} ms", timeout_.limit().count())};
  }

 private:
  Timeout timeout_;
  Clock::time_point start_;
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
