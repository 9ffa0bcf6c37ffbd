#pragma once

// What the threads of a soak share, and what the soak needs to know about a backend.

#include "model.hpp"

#include <cannpp/front_end.hpp>
#include <cannpp/runtime/devices.hpp>

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::soak {

inline constexpr std::size_t device_count = 2;
inline constexpr std::size_t memory_limit = std::size_t{256} << 10;

/// A backend's part in the soak. Its source file specialises this with:
///   create_stream, destroy_stream   a native stream, as an application would make it without the library;
///   copy_by_own_code                queues a copy as a user's kernel or native call;
///   sabotage                        makes some later native call fail, on whichever thread makes it;
///   stop_sabotage                   withdraws that;
///   native_handles                  how many the process holds.
template <Backend B>
struct Native;

/// Relaxed, so that counting orders no threads and hides no race from ThreadSanitizer.
class Counter {
 public:
  void add(std::size_t count = 1) noexcept { value_.fetch_add(count, std::memory_order_relaxed); }
  [[nodiscard]] std::size_t get() const noexcept { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::size_t> value_{0};
};

struct Tally {
  Counter operations, elements_compared, failures_reported, native_failures, out_of_memory, timeouts;
};

// Global, because the error handler is a plain function.
inline Tally tally;
inline FailureLedger ledger;

/// Accounts for an error, which must be a sabotaged native call or the failure `due`.
inline void account_for(const Error& error, FailureLedger::Id due) {
  if (ledger.report(error, due)) return tally.failures_reported.add();
  const std::string_view text = error.what();
  require(text.find("injected failure") != std::string_view::npos, "an error without a cause: {}", text);
  tally.native_failures.add();
}

/// A stream, and what the model knows about it. Buffers refer to it after the stream is gone.
template <Backend B>
struct Lane {
  using StreamPtr = std::shared_ptr<const Stream<B>>;

  /// A native stream that the library only ever borrows, one call at a time.
  struct Foreign {
    explicit Foreign(const Device<B>& home) : device{home}, native{Native<B>::create_stream(home)} {}
    Foreign(const Foreign&) = delete;
    Foreign& operator=(const Foreign&) = delete;
    ~Foreign() { Native<B>::destroy_stream(device, native); }

    Device<B> device;
    typename B::NativeStream native;
  };

  [[nodiscard]] StreamPtr stream() const {
    return own ? own : std::make_shared<Stream<B>>(Stream<B>::borrow(foreign->device, foreign->native));
  }

  std::size_t device = 0;
  bool shared = false;  // Several threads use it, so it never fails and nothing here changes.
  StreamPtr own{};
  std::shared_ptr<Foreign> foreign{};
  std::optional<Event<B>> end{};                    // Its last record, once the stream has been given up.
  FailureLedger::Id failure = FailureLedger::none;  // While set, its work may be skipped.
};

template <Backend B>
using LanePtr = std::shared_ptr<Lane<B>>;

/// Where handles go to die on another thread. Thread-safe.
class Bin {
 public:
  /// Destroys what some thread left in that place before.
  void exchange(Random& random, std::shared_ptr<const void> handle) {
    Place& place = random.among(places_);
    std::unique_lock lock{place.mutex};
    place.handle.swap(handle);
    lock.unlock();
  }

 private:
  struct Place {
    std::mutex mutex;
    std::shared_ptr<const void> handle;
  };

  std::array<Place, 8> places_;
};

/// What all threads use at once on one device.
template <Backend B>
struct SharedDevice {
  SharedDevice(const Device<B>& device, Random& random)
      : lane{std::make_shared<Lane<B>>(Lane<B>{
            .device = static_cast<std::size_t>(device.id()),
            .shared = true,
            .own = std::make_shared<Stream<B>>(random.one_in(2) ? Stream{device} : default_stream(device))})},
        values{random_values(random, 64)},
        constants{device, values.size()} {
    lane->own->copy(values, constants);
  }

  LanePtr<B> lane;
  Values values;
  DeviceBuffer<Value, B> constants;
};

template <Backend B>
struct Commons {
  bool sabotage = false;
  std::vector<SharedDevice<B>> devices{};  // Empty while the devices are left free to close.
  Bin bin{};
};

}  // namespace cannpp::soak
