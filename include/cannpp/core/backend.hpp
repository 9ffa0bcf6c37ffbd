#pragma once

#include <cannpp/core/res_limit.hpp>
#include <cannpp/core/timeout.hpp>

#include <concepts>
#include <cstddef>
#include <exception>
#include <span>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {

/// Every allocation and every workspace starts on a multiple of this many bytes.
inline constexpr std::size_t allocation_alignment = 64;

/// The largest element that `fill` takes, in bytes.
inline constexpr std::size_t max_fill_size = 16;

enum class MemorySpace {
  device,
  pinned_host,
  pageable_host,  ///< Only in a copy that the front end then waits for.
};

/// One end of a copy, or the target of a fill. Never empty; aligned to its elements and no more.
struct MemoryRegion {
  void* data;
  std::size_t bytes;
  MemorySpace space;
  int device;               ///< Differs from the stream's device in a peer copy.
  bool registered = false;  ///< Pinned by a PinScope, not allocated by the backend.
};

struct DeviceProperties {
  CoreCount cores;
  std::size_t memory_bytes;
};

/// What a stream does with the work behind a failure. Either way, the next synchronising call reports it.
enum class FailureMode { stop, proceed };

enum class ProcessOption {
  deterministic,  ///< Operators give the same bits on every run. Cpu always does.
  debug_kernel,   ///< Kernels run with their extra checks, where the backend has any.
};

/// Device memory for a copy or fill that needs staging. It stays valid for the work which that call queues.
class Scratch {
 public:
  /// At most once per call.
  virtual void* reserve(std::size_t bytes) = 0;

 protected:
  ~Scratch() = default;
};

/// A queued host function. The front end owns it and keeps it alive, whether or not it gets to run.
class HostCall {
 public:
  /// Returns the function's failure. The front end has kept it already; a backend may use it to skip work.
  virtual std::exception_ptr run() noexcept = 0;

 protected:
  ~HostCall() = default;
};

/// The whole contract between the front end and a device runtime.
///
/// An object of type B is one opened device. The front end makes one per id and shares it among threads, so
/// every function must be thread-safe. It validates all arguments, holds the result of `bind()` during every
/// other call, keeps memory alive for queued work, and releases everything before it destroys B. A function
/// fails by throwing Error, or DeviceLost if the context is dead.
template <class B>
concept Backend = std::constructible_from<B, int> &&
                  requires(B& backend, typename B::NativeStream stream, typename B::NativeEvent event,
                           MemorySpace space, std::size_t bytes, void* data, const MemoryRegion& region,
                           std::span<const std::byte> pattern, Scratch& scratch, HostCall& host_call) {
                    { B::name } -> std::convertible_to<std::string_view>;
                    { B::device_count() } -> std::same_as<int>;
                    { backend.native() } -> std::same_as<typename B::NativeDevice>;
                    { backend.properties() } -> std::same_as<DeviceProperties>;

                    // Makes the device current on this thread until the result dies. Bindings nest.
                    backend.bind();

                    // Null when memory has run out. `bytes` is never 0; no queued work uses what is freed.
                    { backend.allocate(space, bytes) } -> std::same_as<void*>;
                    backend.free(space, data);

                    // A synchronize function returns or throws only after the work has ended.
                    { backend.create_stream() } -> std::same_as<typename B::NativeStream>;
                    backend.destroy_stream(stream);
                    backend.synchronize_stream(stream);
                    { backend.stream_idle(stream) } -> std::same_as<bool>;

                    // A wait refers to the record of that moment. An event may be destroyed or recorded
                    // again while pending, and is never waited for or queried before its first record.
                    { backend.create_event() } -> std::same_as<typename B::NativeEvent>;
                    backend.destroy_event(event);
                    backend.record_event(stream, event);
                    backend.wait_event(stream, event);
                    backend.synchronize_event(event);
                    { backend.event_ready(event) } -> std::same_as<bool>;
                    { backend.elapsed(event, event) } -> std::same_as<Milliseconds>;

                    // Asynchronous, in stream order. A copy goes from its first region to its second,
                    // between any two spaces. `pattern` is one element, and lives only during the call.
                    backend.copy(stream, region, region, scratch);
                    backend.fill(stream, region, pattern, scratch);
                    backend.launch_host(stream, host_call);
                  };

/// A backend whose streams skip work after a failure, and repeat the failure until `resume`. The front end
/// resumes a stream when it reports the failure to the user.
template <class B>
concept StopsOnFailure =
    Backend<B> && requires(B& backend, typename B::NativeStream stream) { backend.resume(stream); };

/// A backend that lets each new stream choose its failure mode. `stops_on_host_failure` says whether a stream
/// then behaves as StopsOnFailure describes when a host function throws.
template <class B>
concept HasFailureModes =
    Backend<B> && requires(B& backend, typename B::NativeStream stream, FailureMode mode) {
      backend.set_failure_mode(stream, mode);
      { backend.stops_on_host_failure(stream) } -> std::same_as<bool>;
    };

/// A backend whose events do not tell of failures, so that polling one cannot stand in for a timed wait. The
/// function returns whether the work has ended.
template <class B>
concept WaitsWithTimeout =
    Backend<B> && requires(B& backend, typename B::NativeStream stream, Milliseconds limit) {
      { backend.synchronize_stream_for(stream, limit) } -> std::same_as<bool>;
    };

/// A backend that may finish small work before the call returns, and whose `stream_idle` is just a load. Work
/// that is already over then needs no tracking. Both that and `synchronize_stream` may meet a stream that
/// another thread has just begun to capture, and must leave the capture alone.
template <class B>
concept FinishesInline = Backend<B> && B::finishes_inline;

/// A backend whose `allocate` and `free` are those of the heap: they neither throw nor wait.
template <class B>
concept UsesHeap = Backend<B> && B::uses_heap;

/// A backend that can tell, and then throws, when the application lends it a stream that it cannot use.
template <class B>
concept ChecksBorrowedStreams =
    Backend<B> && requires(B& backend, typename B::NativeStream stream) { backend.check_borrowed(stream); };

/// A backend whose runtime keeps core limits of its own, which other users of that runtime read and set.
/// A getter leaves out the fields that are inherited; a setter replaces both fields, and clears one that is
/// left out.
template <class B>
concept KeepsLimits = Backend<B> && requires(B& backend, typename B::NativeStream stream, ResLimit limit) {
  { backend.device_limit() } -> std::same_as<ResLimit>;
  backend.set_device_limit(limit);
  { backend.stream_limit(stream) } -> std::same_as<ResLimit>;
  backend.set_stream_limit(stream, limit);
  backend.use_stream_limit(stream);
  backend.unuse_stream_limit(stream);
  { backend.thread_limit() } -> std::same_as<CoreCount>;
};

/// A backend whose runtime keeps the process options.
template <class B>
concept KeepsOptions = Backend<B> && requires(ProcessOption option, bool enabled) {
  { B::process_option(option) } -> std::same_as<bool>;
  B::set_process_option(option, enabled);
};

}  // namespace cannpp::inline CANNPP_ABI
