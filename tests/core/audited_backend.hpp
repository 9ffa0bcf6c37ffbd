#pragma once

// A backend as demanding as a driver, built on Cpu's queues: it has a current device per thread, counts its
// handles, and can fail at any call.

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/front_end.hpp>

#include <array>
#include <cstddef>
#include <functional>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::test {

class Audited {
 public:
  using NativeDevice = int;
  using NativeStream = Cpu::NativeStream;
  using NativeEvent = Cpu::NativeEvent;

  static constexpr std::string_view name = "Audited";
  static constexpr int no_device = -1;

  static inline thread_local int current = no_device;

  /// Runs before every call that acquires or queues something, and may throw or block.
  static inline std::function<void(std::string_view call)> before_call;

  /// These may block, but not throw.
  static inline std::function<void()> before_resume;
  static inline std::function<void()> after_failed_event;

  /// The rules that were broken since the last time.
  static std::vector<std::string> take_violations() {
    const std::lock_guard lock{mutex};
    return std::exchange(violations, {});
  }

  static int device_count() { return 2; }

  explicit Audited(int id) : id_{id} {}

  ~Audited() {
    const std::lock_guard lock{mutex};
    if (!live_.empty()) violations.emplace_back("a handle outlived its context");
  }

  struct Binding {
    explicit Binding(int id) : before{std::exchange(current, id)} {}
    Binding(const Binding&) = delete;
    ~Binding() { current = before; }
    int before;
  };

  [[nodiscard]] Binding bind() const { return Binding{id_}; }
  [[nodiscard]] int native() const { return id_; }
  [[nodiscard]] DeviceProperties properties() const { return cpu_.properties(); }

  void* allocate(MemorySpace space, std::size_t bytes) {
    enter("allocate");
    return acquired(cpu_.allocate(space, bytes));
  }

  NativeStream create_stream() {
    enter("create_stream");
    return acquired(cpu_.create_stream());
  }

  NativeEvent create_event() {
    enter("create_event");
    return acquired(Cpu::create_event());
  }

  void free(MemorySpace space, void* data) { Cpu::free(space, released(data)); }
  void destroy_stream(NativeStream stream) { cpu_.destroy_stream(released(stream)); }
  void destroy_event(NativeEvent event) { Cpu::destroy_event(released(event)); }

  void synchronize_stream(NativeStream stream) {
    Cpu::synchronize_stream(used(stream));
    enter("synchronize_stream");
  }

  void synchronize_event(NativeEvent event) try {
    Cpu::synchronize_event(used(event));
  } catch (const Error&) {
    if (after_failed_event) after_failed_event();
    throw;
  }

  void resume(NativeStream stream) {
    if (before_resume) before_resume();
    Cpu::resume(used(stream));
  }

  void record_event(NativeStream stream, NativeEvent event) {
    enter("record_event");
    Cpu::record_event(used(stream), used(event));
  }

  void wait_event(NativeStream stream, NativeEvent event) {
    enter("wait_event");
    Cpu::wait_event(used(stream), used(event));
  }

  void copy(NativeStream stream, const MemoryRegion& src, const MemoryRegion& dst, Scratch& scratch) {
    enter("copy");
    // In two hops, as a driver with alignment rules might.
    const MemoryRegion staging{scratch.reserve(src.bytes), src.bytes, MemorySpace::device, id_};
    Cpu::copy(used(stream), src, staging, scratch);
    Cpu::copy(stream, staging, dst, scratch);
  }

  void fill(NativeStream stream, const MemoryRegion& dst, std::span<const std::byte> pattern,
            Scratch& scratch) {
    Cpu::fill(used(stream), dst, pattern, scratch);
    enter("fill");  // Fails with the work already queued.
  }

  void launch_host(NativeStream stream, HostCall& call) {
    enter("launch_host");
    Cpu::launch_host(used(stream), call);
  }

  bool stream_idle(NativeStream stream) { return Cpu::stream_idle(used(stream)); }
  bool event_ready(NativeEvent event) { return Cpu::event_ready(used(event)); }
  Milliseconds elapsed(NativeEvent start, NativeEvent end) { return Cpu::elapsed(used(start), used(end)); }

  void enter(std::string_view call) const {
    expect_bound();
    if (before_call) before_call(call);
  }

  void expect_bound() const {
    const std::lock_guard lock{mutex};
    if (current != id_) violations.emplace_back("a call without its context");
  }

 private:
  template <class Handle>
  Handle acquired(Handle handle) {
    const std::lock_guard lock{mutex};
    if (handle != nullptr) live_.insert(handle);
    return handle;
  }

  template <class Handle>
  Handle used(Handle handle) {
    expect_bound();
    const std::lock_guard lock{mutex};
    if (!live_.contains(handle)) violations.emplace_back("a call on a dead or foreign handle");
    return handle;
  }

  template <class Handle>
  Handle released(Handle handle) {
    used(handle);
    const std::lock_guard lock{mutex};
    live_.erase(handle);
    return handle;
  }

  static inline std::mutex mutex;
  static inline std::vector<std::string> violations;

  int id_;
  Cpu cpu_{0};
  std::set<const void*> live_;
};

/// An operator defined outside the library: y = 2·y, by way of its workspace.
struct Double {
  static constexpr std::string_view name = "Double";

  template <Backend B>
  struct Args {
    TensorView<float, B> y;
  };

  template <Backend B>
  static auto operands(const Args<B>& args) {
    return std::array{writes("y", args.y)};
  }

  template <Backend B>
  static void validate(const Args<B>& args) {
    if (!args.y.layout().contiguous()) refuse("y must be contiguous");
  }
};

}  // namespace cannpp::test

template <>
class cannpp::Kernel<cannpp::test::Double, cannpp::test::Audited> {
 public:
  Kernel(const PlanContext<test::Audited>& context, const ArgsOf<test::Double, test::Audited>& args)
      : backend_{context.backend}, y_{args.y.data(), args.y.size()} {
    backend_.enter("plan");
  }

  ~Kernel() { backend_.expect_bound(); }

  [[nodiscard]] std::size_t workspace_size() const { return y_.size_bytes(); }

  void launch(cpu::Queue* stream, void* workspace) {
    backend_.enter("launch");
    stream->submit({}, [y = y_, copy = static_cast<float*>(workspace)](cpu::Share& share) noexcept {
      while (share.next()) {
        std::ranges::copy(y, copy);
        for (std::size_t index = 0; index < y.size(); ++index) y[index] += copy[index];
      }
    });
  }

 private:
  test::Audited& backend_;
  std::span<float> y_;
};
