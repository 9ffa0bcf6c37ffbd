#pragma once

// The least that a backend can be: memory from the heap, and a thread for each stream.

#include <cannpp/front_end.hpp>

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace plain {

/// When a queue got to some place.
using Arrival = std::shared_future<std::chrono::steady_clock::time_point>;

/// Runs tasks in order. Thread-safe.
class Queue {
 public:
  void post(std::function<void()> task) {
    const std::lock_guard lock{mutex_};
    tasks_.push_back(std::move(task));
    changed_.notify_all();
  }

  /// Ready once the tasks so far have run.
  Arrival mark() {
    const auto arrived = std::make_shared<std::promise<std::chrono::steady_clock::time_point>>();
    Arrival arrival = arrived->get_future();
    post([arrived] { arrived->set_value(std::chrono::steady_clock::now()); });
    return arrival;
  }

  void drain() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [this, last = finished_ + tasks_.size()] { return finished_ >= last; });
  }

  bool idle() {
    const std::lock_guard lock{mutex_};
    return tasks_.empty();
  }

 private:
  void serve(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    while (changed_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
      const std::function<void()>& task = tasks_.front();
      lock.unlock();
      task();
      lock.lock();
      tasks_.pop_front();
      ++finished_;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> tasks_;  // The first may be running.
  std::size_t finished_ = 0;
  std::jthread thread_{[this](const std::stop_token& stop) { serve(stop); }};
};

/// The latest record of an event. Thread-safe.
class Mark {
 public:
  void set(Arrival arrival) {
    const std::lock_guard lock{mutex_};
    latest_ = std::move(arrival);
  }

  Arrival latest() {
    const std::lock_guard lock{mutex_};
    return latest_;
  }

 private:
  std::mutex mutex_;
  Arrival latest_;
};

class Plain {
 public:
  using NativeDevice = int;
  using NativeStream = Queue*;
  using NativeEvent = Mark*;

  static constexpr std::string_view name = "Plain";
  static int device_count() { return 2; }

  explicit Plain(int id) : id_{id} {}

  [[nodiscard]] int native() const { return id_; }

  /// Each task takes one core, which is within any limit.
  static cannpp::DeviceProperties properties() { return {{4, 4}, std::size_t{1} << 30}; }

  /// There is no current device to set.
  struct Binding {};
  static Binding bind() { return {}; }

  static void* allocate(cannpp::MemorySpace /*space*/, std::size_t bytes) {
    void* data = nullptr;
    return ::posix_memalign(&data, cannpp::allocation_alignment, bytes) == 0 ? data : nullptr;
  }

  static void free(cannpp::MemorySpace /*space*/, void* data) { std::free(data); }

  static Queue* create_stream() { return new Queue; }
  static void destroy_stream(Queue* stream) { delete stream; }
  static void synchronize_stream(Queue* stream) { stream->drain(); }
  static bool stream_idle(Queue* stream) { return stream->idle(); }

  static Mark* create_event() { return new Mark; }
  static void destroy_event(Mark* event) { delete event; }
  static void record_event(Queue* stream, Mark* event) { event->set(stream->mark()); }
  static void synchronize_event(Mark* event) { event->latest().wait(); }

  static void wait_event(Queue* stream, Mark* event) {
    stream->post([arrival = event->latest()] { arrival.wait(); });
  }

  static bool event_ready(Mark* event) {
    return event->latest().wait_for(std::chrono::seconds{0}) == std::future_status::ready;
  }

  static cannpp::Milliseconds elapsed(Mark* start, Mark* end) {
    return end->latest().get() - start->latest().get();
  }

  static void copy(Queue* stream, const cannpp::MemoryRegion& src, const cannpp::MemoryRegion& dst,
                   cannpp::Scratch& /*scratch*/) {
    stream->post([src, dst] { std::memcpy(dst.data, src.data, dst.bytes); });
  }

  static void fill(Queue* stream, const cannpp::MemoryRegion& dst, std::span<const std::byte> pattern,
                   cannpp::Scratch& /*scratch*/) {
    stream->post([dst, element = std::vector(pattern.begin(), pattern.end())] {
      for (std::size_t at = 0; at < dst.bytes; at += element.size()) {
        std::memcpy(static_cast<std::byte*>(dst.data) + at, element.data(), element.size());
      }
    });
  }

  static void launch_host(Queue* stream, cannpp::HostCall& call) {
    stream->post([&call] { call.run(); });
  }

 private:
  int id_;
};

static_assert(cannpp::Backend<Plain>);

}  // namespace plain
