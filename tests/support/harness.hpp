#pragma once

// What the Catch2 tests share.

#include <cannpp/front_end.hpp>

#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <cstdlib>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <ranges>
#include <string>
#include <thread>
#include <vector>

namespace cannpp::test {

using Catch::Matchers::ContainsSubstring;

/// What the conformance suite needs to know about a backend. Each one's backends.hpp specialises this with:
///   exact       whether the error bounds, exact zeros and identical bits bind it;
///   thinning    sweeps take every thinning-th case, for a backend that is slow to test;
///   Variant     an object that selects, with GENERATE, one of the ways in which it can run operators.
template <class B>
struct Traits;

/// std::ranges::iota takes no floats, and nvcc does not have it.
template <std::ranges::range Range>
void count_up(Range& values, std::ranges::range_value_t<Range> first) {
  for (auto& value : values) value = first++;
}

/// A flag that one thread raises and others wait for.
class Signal {
 public:
  void raise() {
    const std::lock_guard lock{mutex_};
    raised_ = true;
    changed_.notify_all();
  }

  void wait() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [this] { return raised_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool raised_ = false;
};

/// Holds a stream's later work until opened or destroyed.
class Gate {
 public:
  template <Backend B>
  explicit Gate(const Stream<B>& stream) {
    stream.launch_host([signals = signals_] {
      signals->reached.raise();
      signals->opened.wait();
    });
  }

  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  /// Returns once the stream's earlier work has ended.
  void wait_until_reached() const { signals_->reached.wait(); }
  void open() const { signals_->opened.raise(); }

 private:
  struct Signals {
    Signal reached, opened;
  };

  std::shared_ptr<Signals> signals_ = std::make_shared<Signals>();
};

/// Collects what destructors report. One at a time.
class ReportedErrors {
 public:
  ReportedErrors() : previous_{set_error_handler(collect)} { take(); }
  ReportedErrors(const ReportedErrors&) = delete;
  ReportedErrors& operator=(const ReportedErrors&) = delete;
  ~ReportedErrors() { set_error_handler(previous_); }

  static std::vector<std::string> take() {
    const std::lock_guard lock{mutex};
    return std::exchange(messages, {});
  }

 private:
  static void collect(const Error& error) {
    const std::lock_guard lock{mutex};
    messages.emplace_back(error.what());
  }

  static inline std::mutex mutex;
  static inline std::vector<std::string> messages;
  ErrorHandler previous_;
};

/// Sets an environment variable for a scope. Null unsets it.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_{name} {
    if (const char* before = std::getenv(name)) before_ = before;
    set(value);
  }

  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { set(before_ ? before_->c_str() : nullptr); }

 private:
  void set(const char* value) const { value != nullptr ? ::setenv(name_, value, 1) : ::unsetenv(name_); }

  const char* name_;
  std::optional<std::string> before_;
};

/// Skips the test on a machine without that device.
template <Backend B>
Device<B> open_device(int id = 0) {
  if (id >= Device<B>::count()) SKIP(B::name << " has no device " << id);
  return Device<B>{id};
}

/// A device and a stream, and the short forms that most tests want.
template <Backend B>
struct Rig {
  Device<B> device = open_device<B>();
  Stream<B> stream{device};

  template <class T = float>
  DeviceBuffer<T, B> upload(const std::vector<T>& values) const {
    DeviceBuffer<T, B> buffer{device, values.size()};
    stream.copy(values, buffer);
    return buffer;
  }

  DeviceBuffer<float, B> filled(std::size_t count, float value) const {
    return upload(std::vector(count, value));
  }

  template <TrackedMemory<B> Memory>
  auto download(const Memory& memory) const {
    std::vector<typename Memory::value_type> values(memory.size());
    stream.copy(memory, values);
    return values;
  }

  template <TrackedMemory<B> Memory>
  bool holds_only(const Memory& memory, typename Memory::value_type value) const {
    return download(memory) == std::vector(memory.size(), value);
  }
};

/// A Rig that makes its test run once per variant of the backend.
template <Backend B>
struct OperatorRig : Traits<B>::Variant, Rig<B> {};

/// The message of the exception of type E that `call` throws. Fails the test if there is none.
template <class E = Error>
std::string message_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const E& error) {
    return error.what();
  }
  FAIL("nothing was thrown");
  return {};
}

/// Runs `work(index)` on `count` new threads at once, and rethrows what the first of them threw.
inline void on_threads(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::exception_ptr> failures(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      try {
        work(index);
      } catch (...) {
        failures[index] = std::current_exception();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

inline void on_new_thread(const std::function<void()>& work) {
  on_threads(1, [&](std::size_t) { work(); });
}

}  // namespace cannpp::test
