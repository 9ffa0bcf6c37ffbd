#pragma once

#include <cannpp/backend/cpu/heap.hpp>
#include <cannpp/backend/cpu/instruction_set.hpp>
#include <cannpp/backend/cpu/job.hpp>
#include <cannpp/backend/cpu/queue.hpp>
#include <cannpp/backend/cpu/scheduler.hpp>
#include <cannpp/backend/cpu/settings.hpp>
#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <cwchar>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>

namespace cannpp::inline CANNPP_ABI {
namespace cpu {

/// Cpu's native event: the latest of its records. Thread-safe.
class Marker {
 public:
  [[nodiscard]] std::shared_ptr<detail::Record> latest() const {
    const std::lock_guard lock{mutex_};
    return latest_;
  }

  void set(std::shared_ptr<detail::Record> record) {
    const std::lock_guard lock{mutex_};
    latest_.swap(record);
  }

 private:
  mutable detail::SpinMutex mutex_;
  std::shared_ptr<detail::Record> latest_;
};

}  // namespace cpu

/// The backend for the host's own cores. Its devices have separate pools and limits, and share the threads.
class Cpu {
 public:
  using NativeDevice = Cpu*;
  using NativeStream = cpu::Queue*;
  using NativeEvent = cpu::Marker*;

  static constexpr std::string_view name = "Cpu";
  static constexpr std::array dlpack_device_types{1, 3, 11};  // kDLCPU, kDLCUDAHost, kDLROCMHost
  static constexpr bool finishes_inline = true;
  static constexpr bool uses_heap = true;

  static int device_count() { return static_cast<int>(cpu::configured_devices()); }

  explicit Cpu(int id) : id_{id} {}
  Cpu(const Cpu&) = delete;
  Cpu& operator=(const Cpu&) = delete;

  ~Cpu() {
    if (default_stream_ != nullptr) detail::reporting("~Device", [this] { destroy_stream(default_stream_); });
  }

  [[nodiscard]] cpu::InstructionSet instruction_set() const noexcept { return instruction_set_; }
  [[nodiscard]] const cpu::Machine& machine() const noexcept { return scheduler_->machine; }

  NativeDevice native() noexcept { return this; }

  [[nodiscard]] DeviceProperties properties() const noexcept {
    const auto threads = static_cast<std::uint32_t>(machine().threads);
    return {{threads, threads}, machine().memory_bytes};
  }

  /// There is no current device to set.
  struct Binding {};
  static Binding bind() noexcept { return {}; }

  void* allocate(MemorySpace /*space*/, std::size_t bytes) noexcept {
    return bytes <= machine().memory_bytes ? heap_.allocate(bytes) : nullptr;
  }

  static void free(MemorySpace /*space*/, void* data) noexcept { cpu::detail::Heap::free(data); }

  NativeStream create_stream() {
    cpu::Queue& queue = scheduler_->open_queue();
    queue.device = id_;
    return &queue;
  }
  void destroy_stream(NativeStream stream) { scheduler_->close_queue(*stream); }
  static void synchronize_stream(NativeStream stream) { stream->synchronize(); }
  static bool stream_idle(NativeStream stream) noexcept { return stream->idle(); }
  static void resume(NativeStream stream) noexcept { stream->resume(); }
  static void set_failure_mode(NativeStream stream, FailureMode mode) noexcept {
    stream->failure_mode = mode;
  }
  static bool stops_on_host_failure(NativeStream stream) noexcept {
    return stream->failure_mode == FailureMode::stop;
  }

  /// Made on first use, and destroyed with the device. The front end asks once.
  NativeStream default_stream() { return default_stream_ = create_stream(); }

  void check_borrowed(NativeStream stream) const {
    if (stream == nullptr) refuse("the native stream is null");
    if (stream->device != id_)
      refuse("this is device {}, but the stream is on device {}", id_, stream->device);
  }

  static NativeEvent create_event() { return new cpu::Marker; }
  static void destroy_event(NativeEvent event) noexcept { delete event; }
  static void record_event(NativeStream stream, NativeEvent event) { event->set(stream->record()); }
  static void wait_event(NativeStream stream, NativeEvent event) { stream->wait(event->latest()); }
  static bool event_ready(NativeEvent event) { return event->latest()->done(); }

  /// Whether the stream was skipping work, after a failure, when it passed this event. The event is ready.
  static bool skipped(NativeEvent event) { return event->latest()->failure != nullptr; }

  static void synchronize_event(NativeEvent event) {
    const auto record = event->latest();
    if (!record->done() || record->failure) record->queue->synchronize(record->position);
  }

  static Milliseconds elapsed(NativeEvent start, NativeEvent end) {
    const auto first = start->latest();
    const auto second = end->latest();
    if (!first->done() || !second->done()) refuse("an event was recorded again while it was being timed");
    return second->time - first->time;
  }

  // A copy or fill takes one thread, as it takes one DMA engine on an accelerator, so it is within any limit.

  static void copy(NativeStream stream, const MemoryRegion& src, const MemoryRegion& dst,
                   Scratch& /*unused*/) {
    stream->submit(transfer(dst), [src, dst](cpu::Share& share) noexcept {
      while (share.next()) std::memcpy(dst.data, src.data, dst.bytes);
    });
  }

  static void fill(NativeStream stream, const MemoryRegion& dst, std::span<const std::byte> pattern,
                   Scratch& /*unused*/) {
    std::array<std::byte, max_fill_size> element{};
    std::ranges::copy(pattern, element.begin());
    stream->submit(transfer(dst), [dst, element, size = pattern.size()](cpu::Share& share) noexcept {
      while (share.next()) repeat({element.data(), size}, dst);
    });
  }

  static void launch_host(NativeStream stream, HostCall& call) { stream->launch_host(call); }

 private:
  static cpu::Job transfer(const MemoryRegion& dst) noexcept {
    return {.tiny = dst.bytes <= 256 << 10, .nanoseconds = static_cast<double>(dst.bytes) / 20};
  }

  static void repeat(std::span<const std::byte> element, const MemoryRegion& dst) noexcept {
    auto* const bytes = static_cast<std::byte*>(dst.data);
    if (std::ranges::count(element, element[0]) == std::ssize(element)) {
      std::memset(bytes, std::to_integer<int>(element[0]), dst.bytes);
      return;
    }
    if (element.size() == sizeof(wchar_t) &&
        reinterpret_cast<std::uintptr_t>(bytes) % alignof(wchar_t) == 0) {
      wchar_t word = 0;
      std::memcpy(&word, element.data(), sizeof word);
      std::wmemset(static_cast<wchar_t*>(dst.data), word, dst.bytes / sizeof word);
      return;
    }
    // Doubles what is there, up to a block that stays in the first cache.
    std::memcpy(bytes, element.data(), element.size());
    for (std::size_t done = element.size(), block = done; done < dst.bytes; done += block) {
      if (done <= 16384) block = done;
      std::memcpy(bytes + done, bytes, std::min(block, dst.bytes - done));
    }
  }

  int id_;
  cpu::detail::Heap heap_;
  NativeStream default_stream_ = nullptr;
  cpu::InstructionSet instruction_set_ = cpu::configured_instruction_set();
  std::shared_ptr<cpu::detail::Scheduler> scheduler_ = cpu::detail::Scheduler::shared();
};

static_assert(Backend<Cpu> && StopsOnFailure<Cpu> && HasFailureModes<Cpu> && FinishesInline<Cpu>);

}  // namespace cannpp::inline CANNPP_ABI
