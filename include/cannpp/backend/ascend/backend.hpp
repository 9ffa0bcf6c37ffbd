#pragma once

#include <cannpp/backend/ascend/call.hpp>
#include <cannpp/backend/ascend/context.hpp>
#include <cannpp/backend/ascend/custom_package.hpp>
#include <cannpp/backend/ascend/limits.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/backend/ascend/transfers.hpp>
#include <cannpp/core/backend.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/runtime/detail/peer_access.hpp>

#include <acl/acl_rt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// One Ascend NPU, through CANN's runtime. It works in the device's default context, as torch_npu does, so a
/// borrowed stream must belong to that context.
class Ascend {
 public:
  using NativeDevice = aclrtContext;
  using NativeStream = aclrtStream;
  using NativeEvent = aclrtEvent;

  static constexpr std::string_view name = "Ascend";
  static constexpr std::array dlpack_device_types{12};  // kDLExtDev, as torch_npu has it

  /// Defined by <cannpp/ascend/profiler.hpp>. Naming it here keeps the profiler from compiling without it.
  class NativeRange;

  static int device_count() {
    ascend::detail::initialise();
    std::uint32_t count = 0;
    ascend::check(aclrtGetDeviceCount(&count), "aclrtGetDeviceCount");
    return static_cast<int>(count);
  }

  explicit Ascend(int id)
      : context_{id},
        properties_{{attribute<std::uint32_t>(ACL_DEV_ATTR_CUBE_CORE_NUM),
                     attribute<std::uint32_t>(ACL_DEV_ATTR_VECTOR_CORE_NUM)},
                    attribute<std::size_t>(ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE)} {}

  [[nodiscard]] aclrtContext native() const noexcept { return context_.native(); }
  [[nodiscard]] DeviceProperties properties() const noexcept { return properties_; }
  ascend::detail::ContextGuard bind() const { return context_.bind(); }

  static void* allocate(MemorySpace space, std::size_t bytes) {
    void* data = nullptr;
    const bool on_device = space == MemorySpace::device;
    const aclError status =
        on_device ? aclrtMalloc(&data, bytes, ACL_MEM_MALLOC_HUGE_FIRST) : aclrtMallocHost(&data, bytes);
    if (ascend::detail::is_out_of_memory(status)) {
      ascend::detail::take_error_text();
      return nullptr;
    }
    ascend::check(status, on_device ? "aclrtMalloc" : "aclrtMallocHost");
    return data;
  }

  static void free(MemorySpace space, void* data) {
    if (space == MemorySpace::device) return ascend::check(aclrtFree(data), "aclrtFree");
    ascend::check(aclrtFreeHost(data), "aclrtFreeHost");
  }

  /// It continues after a failure. The other mode would stop every stream of the shared context.
  static aclrtStream create_stream() { return ascend::detail::create_stream(); }

  static void destroy_stream(aclrtStream stream) { ascend::detail::DestroyStream{}(stream); }
  static void synchronize_stream(aclrtStream stream) { ascend::detail::synchronize_stream(stream); }

  /// CANN counts whole milliseconds in 32 bits, and does not say what 0 means.
  static bool synchronize_stream_for(aclrtStream stream, Milliseconds limit) {
    const auto whole = static_cast<std::int32_t>(std::clamp<double>(std::ceil(limit.count()), 1, INT32_MAX));
    const aclError status = aclrtSynchronizeStreamWithTimeout(stream, whole);
    if (status == ACL_ERROR_RT_STREAM_SYNC_TIMEOUT) {
      ascend::detail::take_error_text();
      return false;
    }
    ascend::check(status, "aclrtSynchronizeStreamWithTimeout");
    return true;
  }

  static void set_failure_mode(aclrtStream stream, FailureMode mode) {
    const std::uint64_t native = mode == FailureMode::stop ? ACL_STOP_ON_FAILURE : ACL_CONTINUE_ON_FAILURE;
    ascend::check(aclrtSetStreamFailureMode(stream, native), "aclrtSetStreamFailureMode");
  }

  /// CANN never learns that a host function has failed.
  static bool stops_on_host_failure(aclrtStream /*stream*/) noexcept { return false; }

  /// Null names it, since the default context is bound during every call.
  static aclrtStream default_stream() noexcept { return nullptr; }

  static bool stream_idle(aclrtStream stream) {
    aclrtStreamStatus status{};
    ascend::check(aclrtStreamQuery(stream, &status), "aclrtStreamQuery");
    return status == ACL_STREAM_STATUS_COMPLETE;
  }

  /// Only this kind of event can be recorded again while streams still wait for it.
  static aclrtEvent create_event() {
    aclrtEvent event = nullptr;
    ascend::check(aclrtCreateEventExWithFlag(&event, ACL_EVENT_SYNC | ACL_EVENT_TIME_LINE),
                  "aclrtCreateEventExWithFlag");
    return event;
  }

  static void destroy_event(aclrtEvent event) {
    ascend::check(aclrtDestroyEvent(event), "aclrtDestroyEvent");
  }

  static void record_event(aclrtStream stream, aclrtEvent event) {
    ascend::check(aclrtRecordEvent(event, stream), "aclrtRecordEvent");
  }

  static void wait_event(aclrtStream stream, aclrtEvent event) {
    ascend::check(aclrtStreamWaitEvent(stream, event), "aclrtStreamWaitEvent");
  }

  static void synchronize_event(aclrtEvent event) {
    ascend::check(aclrtSynchronizeEvent(event), "aclrtSynchronizeEvent");
  }

  static bool event_ready(aclrtEvent event) {
    aclrtEventRecordedStatus status{};
    ascend::check(aclrtQueryEventStatus(event, &status), "aclrtQueryEventStatus");
    return status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
  }

  static Milliseconds elapsed(aclrtEvent start, aclrtEvent end) {
    float milliseconds = 0;
    ascend::check(aclrtEventElapsedTime(&milliseconds, start, end), "aclrtEventElapsedTime");
    return Milliseconds{milliseconds};
  }

  void copy(aclrtStream stream, const MemoryRegion& from, const MemoryRegion& to, Scratch& scratch) {
    if (from.device != to.device) link_to(from.device != context_.device() ? from.device : to.device);
    ascend::detail::Transfers{planner_, stream, scratch}.copy(from, to);
  }

  void fill(aclrtStream stream, const MemoryRegion& to, std::span<const std::byte> pattern,
            Scratch& scratch) {
    ascend::detail::Transfers{planner_, stream, scratch}.fill(to, pattern);
  }

  /// The host functions of all the device's streams share one thread of CANN's.
  static void launch_host(aclrtStream stream, HostCall& call) {
    const aclrtHostFunc run = [](void* queued) { static_cast<HostCall*>(queued)->run(); };
    ascend::check(aclrtLaunchHostFunc(stream, run, &call), "aclrtLaunchHostFunc");
  }

  [[nodiscard]] ResLimit device_limit() const {
    return ascend::detail::own_fields(ascend::detail::device_cores(context_.device()), properties_.cores);
  }

  void set_device_limit(const ResLimit& limit) const {
    ascend::check(aclrtResetDeviceResLimit(context_.device()), "aclrtResetDeviceResLimit");
    ascend::detail::write_cores("aclrtSetDeviceResLimit", aclrtSetDeviceResLimit, context_.device(), limit);
  }

  [[nodiscard]] ResLimit stream_limit(aclrtStream stream) const {
    return ascend::detail::own_fields(ascend::detail::stream_cores(stream),
                                      ascend::detail::device_cores(context_.device()));
  }

  static void set_stream_limit(aclrtStream stream, const ResLimit& limit) {
    ascend::check(aclrtResetStreamResLimit(stream), "aclrtResetStreamResLimit");
    ascend::detail::write_stream_cores(stream, limit);
  }

  static void use_stream_limit(aclrtStream stream) { ascend::detail::ThreadSlot::use(stream); }
  static void unuse_stream_limit(aclrtStream stream) { ascend::detail::ThreadSlot::unuse(stream); }
  static CoreCount thread_limit() { return ascend::detail::thread_cores(); }

  static bool process_option(ProcessOption option) {
    ascend::detail::initialise();
    std::int64_t value = 0;
    ascend::check(aclrtGetSysParamOpt(native_option(option), &value), "aclrtGetSysParamOpt");
    return value != 0;
  }

  static void set_process_option(ProcessOption option, bool enabled) {
    ascend::detail::initialise();
    ascend::check(aclrtSetSysParamOpt(native_option(option), enabled ? 1 : 0), "aclrtSetSysParamOpt");
  }

  [[nodiscard]] bool can_access(int peer) const {
    std::int32_t possible = 0;
    ascend::check(aclrtDeviceCanAccessPeer(&possible, context_.device(), peer), "aclrtDeviceCanAccessPeer");
    return possible != 0;
  }

  /// Enables access in both directions, once. The peer stays open, since its half ends with its context.
  void link_to(int peer) {
    const std::lock_guard lock{peers_mutex_};
    if (peers_.contains(peer)) return;
    if (!can_access(peer)) detail::refuse_peer_access(context_.device(), peer);

    auto other = std::make_unique<ascend::detail::DefaultContext>(peer);
    enable_access(context_.device(), peer);
    const auto guard = other->bind();
    enable_access(peer, context_.device());
    peers_.emplace(peer, std::move(other));
  }

  // For kernels.
  [[nodiscard]] ascend::detail::Planner& planner() noexcept { return planner_; }
  [[nodiscard]] ascend::detail::CustomPackage& custom_package() noexcept { return custom_package_; }

 private:
  struct Linking {
    std::mutex mutex;
  };

  static aclSysParamOpt native_option(ProcessOption option) noexcept {
    return option == ProcessOption::deterministic ? ACL_OPT_DETERMINISTIC : ACL_OPT_ENABLE_DEBUG_KERNEL;
  }

  template <class Number>
  [[nodiscard]] Number attribute(aclrtDevAttr which) const {
    std::int64_t value = 0;
    ascend::check(aclrtGetDeviceInfo(static_cast<std::uint32_t>(context_.device()), which, &value),
                  "aclrtGetDeviceInfo");
    return static_cast<Number>(value);
  }

  /// In one direction, from the current device. CANN does not say what enabling twice does.
  static void enable_access(int device, int peer) {
    // One lock for all devices, since the peer may be linking itself to this one at the same moment.
    const std::lock_guard lock{detail::ProcessLocal<Linking>::get().value.mutex};
    std::int32_t enabled = 0;
    ascend::check(aclrtDevicePeerAccessStatus(device, peer, &enabled), "aclrtDevicePeerAccessStatus");
    if (enabled == 0) ascend::check(aclrtDeviceEnablePeerAccess(peer, 0), "aclrtDeviceEnablePeerAccess");
  }

  ascend::detail::DefaultContext context_;
  DeviceProperties properties_;
  ascend::detail::Planner planner_{context_, ascend::detail::executor_cache_is_on()};
  ascend::detail::CustomPackage custom_package_;
  std::mutex peers_mutex_;
  std::map<int, std::unique_ptr<ascend::detail::DefaultContext>> peers_;
};

static_assert(KeepsLimits<Ascend> && KeepsOptions<Ascend> && HasFailureModes<Ascend> &&
              WaitsWithTimeout<Ascend>);

}  // namespace cannpp::inline CANNPP_ABI
