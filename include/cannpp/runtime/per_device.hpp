#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/device_buffer.hpp>
#include <cannpp/runtime/stream.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <future>
#include <optional>
#include <stop_token>
#include <string_view>
#include <system_error>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {

struct PerDeviceOptions {
  detail::Count workspace_bytes = 0;                       ///< For each device.
  std::optional<std::vector<int>> devices = std::nullopt;  ///< By default all of them.
};

/// What one thread of `for_each_device` works with.
template <Backend B>
struct DeviceWorker {
  std::size_t rank;   ///< The device's place in the list.
  std::size_t count;  ///< The length of the list.
  Device<B> device;
  Stream<B> stream;
  DeviceBuffer<std::byte, B> workspace;
  std::stop_token stop;  ///< Requested once any thread has failed, so that none need wait for that one.
};

namespace detail {

template <Backend B>
std::vector<int> chosen_devices(const PerDeviceOptions& options, Where where) {
  std::vector<int> ids = options.devices.value_or(std::vector<int>{});
  if (!options.devices) {
    const int count = Device<B>::count(where);
    for (int id = 0; id < count; ++id) ids.push_back(id);
  }
  located({"for_each_device", where}, [&] {
    if (ids.empty()) refuse("there is no device of {} to run on", std::string_view{B::name});
    std::vector<int> sorted = ids;
    std::ranges::sort(sorted);
    const auto twice = std::ranges::adjacent_find(sorted);
    if (twice != sorted.end()) refuse("device {} is listed twice", *twice);
  });
  return ids;
}

/// Runs `work` for every id or for none, since the threads may wait for each other.
template <Backend B>
void run_per_device(const std::vector<int>& ids, Count workspace_bytes,
                    const std::function<void(DeviceWorker<B>&)>& work, Where where) {
  std::stop_source stop;
  std::vector<DeviceWorker<B>> workers;
  workers.reserve(ids.size());
  for (const int id : ids) {
    const Device<B> device{id, where};
    workers.push_back({workers.size(), ids.size(), device, Stream<B>{device, where},
                       DeviceBuffer<std::byte, B>{device, workspace_bytes, where}, stop.get_token()});
  }

  std::exception_ptr first_failure;
  const auto serve = [&](DeviceWorker<B>& worker) noexcept {
    // The function may move the worker's handles away.
    const DevicePtr<B> device = Internals::of(worker.device);
    try {
      [[maybe_unused]] const auto binding = device->backend.bind();
      work(worker);
      if (Internals::of(worker.stream)) worker.stream.synchronize({}, where);
    } catch (...) {
      if (stop.request_stop()) {
        first_failure = std::current_exception();
      } else {
        reporting(fmt::format("for_each_device, on device {}", device->id),
                  [] { throw Error{current_error().what(), current_error().code()}; });
      }
    }
  };

  {
    std::vector<std::jthread> threads;
    std::promise<bool> start;
    const std::shared_future<bool> started = start.get_future();
    threads.reserve(workers.size());
    try {
      for (DeviceWorker<B>& worker : workers) {
        threads.emplace_back([&serve, &worker, started] {
          if (started.get()) serve(worker);
        });
      }
    } catch (...) {
      start.set_value(false);
      located({"for_each_device", where},
              [] { refuse("cannot start a thread: {}", current_error().what()); });
    }
    start.set_value(true);
  }
  if (first_failure) std::rethrow_exception(first_failure);
}

}  // namespace detail

/// Calls `function(worker)` for each device, in a thread of its own that has the device's native context
/// bound, and returns when all the threads and their streams have ended. No call starts until every device
/// has its stream and workspace.
///
/// The first failure, of a function or of its stream's work, is rethrown as it is; later ones go to the error
/// handler. If the function returns values, they come back in the order of the devices.
template <Backend B, class Function>
  requires std::invocable<const Function&, DeviceWorker<B>&>
auto for_each_device(const PerDeviceOptions& options, const Function& function,
                     Where where = Where::current()) {
  using Result = std::remove_cvref_t<std::invoke_result_t<const Function&, DeviceWorker<B>&>>;
  const std::vector<int> ids = detail::chosen_devices<B>(options, where);
  if constexpr (std::is_void_v<Result>) {
    detail::run_per_device<B>(ids, options.workspace_bytes, std::cref(function), where);
  } else {
    std::vector<std::optional<Result>> slots(ids.size());
    const auto keep_result = [&](DeviceWorker<B>& worker) {
      std::optional<Result>& slot = slots[worker.rank];
      slot.emplace(std::invoke(function, worker));
    };
    detail::run_per_device<B>(ids, options.workspace_bytes, keep_result, where);
    std::vector<Result> results;
    results.reserve(slots.size());
    for (std::optional<Result>& slot : slots) results.push_back(std::move(*slot));
    return results;
  }
}

}  // namespace cannpp::inline CANNPP_ABI
