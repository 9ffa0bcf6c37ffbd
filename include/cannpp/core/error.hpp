#pragma once

#include <cannpp/core/function_ref.hpp>
#include <cannpp/core/version.hpp>

#include <fmt/format.h>

#include <atomic>
#include <cstdio>
#include <exception>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

static_assert(FMT_VERSION >= 100000, "cannpp needs fmt 10 or newer");

// Under nvcc, fmt 12.2 falls back to a 128-bit class of its own, and uses an operator that the class lacks.
// A release that adds the operator wins over this template.
#if defined(__NVCC__) && FMT_VERSION / 100 == 1202
namespace fmt::detail::inline CANNPP_ABI {
template <class = void>
constexpr uint128 operator~(const uint128& value) {
  return {~value.high(), ~value.low()};
}
}  // namespace fmt::detail::inline CANNPP_ABI
#endif

namespace cannpp::inline CANNPP_ABI {

/// A public call, and the place in the user's code that made it.
struct CallSite {
  std::string_view name;
  std::source_location where;
};

/// Base of everything that the library throws.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int code = 0) : std::runtime_error{message}, code_{code} {}

  /// The native runtime's status code, or 0 if the library found the fault by itself.
  [[nodiscard]] int code() const noexcept { return code_; }

  /// The user's call that reported this error. Its line is 0 for an error from a destructor.
  [[nodiscard]] const std::source_location& where() const noexcept { return where_; }

  /// Adds the call to the message as the error leaves the library. The innermost call wins.
  [[gnu::cold]] void locate(const CallSite& site) {
    if (std::exchange(located_, true)) return;
    where_ = site.where;
    std::string message = fmt::format("{}: {}", site.name, what());
    if (where_.line() != 0) message += fmt::format(" (called at {}:{})", where_.file_name(), where_.line());
    std::runtime_error::operator=(std::runtime_error{message});
  }

 private:
  int code_;
  std::source_location where_;
  bool located_ = false;
};

/// An allocation failed. The device stays usable.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// Queued work failed; its stream takes new work again. `std::rethrow_if_nested` gives the original
/// exception.
class AsyncError : public Error, public std::nested_exception {
 public:
  using Error::Error;
};

/// A fault killed the device's context. Every call on that device throws this until all its handles are gone.
class DeviceLost : public Error {
 public:
  using Error::Error;
};

/// Receives the errors that destructors cannot throw. Any thread may call it; it must not throw.
using ErrorHandler = void (*)(const Error&);

namespace detail {

inline void print_error(const Error& error) { std::fprintf(stderr, "cannpp: %s\n", error.what()); }

inline std::atomic<ErrorHandler> error_handler{print_error};

[[noreturn, gnu::cold]] inline void throw_formatted(fmt::string_view format, fmt::format_args args) {
  throw Error{fmt::vformat(format, args)};
}

/// Runs the body of a public call, so that the code below it need not know who called.
template <class Body>
decltype(auto) located(const CallSite& site, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (Error& error) {
    error.locate(site);
    throw;
  }
}

/// The exception being handled, as an Error.
[[gnu::cold]] inline Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& error) {
    return Error{error.what()};
  } catch (...) {
    return Error{"an exception that is not a std::exception"};
  }
}

/// Throws a new AsyncError for `cause`, which several streams may share and so must stay as it is.
[[noreturn, gnu::cold]] inline void throw_async(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const AsyncError& error) {
    throw AsyncError{error};
  } catch (...) {
    const Error error = current_error();
    throw AsyncError{fmt::format("queued work failed: {}", error.what()), error.code()};
  }
}

/// Runs a step that may not throw, and gives its failure to the error handler.
[[gnu::noinline]] inline void reporting(std::string_view step, FunctionRef<void()> body) noexcept {
  try {
    located({step, {}}, body);
  } catch (const Error& error) {
    error_handler.load()(error);
  } catch (...) {
    error_handler.load()(current_error());
  }
}

}  // namespace detail

/// Replaces the handler and returns the previous one. Null restores the default, which prints to stderr.
inline ErrorHandler set_error_handler(ErrorHandler handler) noexcept {
  return detail::error_handler.exchange(handler != nullptr ? handler : detail::print_error);
}

/// Throws an Error with a formatted cause. The library adds the name of the call and the user's line.
template <class... Values>
[[noreturn]] void refuse(fmt::format_string<const Values&...> format, const Values&... values) {
  detail::throw_formatted(format.get(), fmt::make_format_args(values...));
}

}  // namespace cannpp::inline CANNPP_ABI
