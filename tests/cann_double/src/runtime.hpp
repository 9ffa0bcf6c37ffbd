// The objects of the runtime: two Ascend 910B2 devices, their contexts, streams and events.
#pragma once

#include <acl/acl_rt.h>

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>

#include "call.hpp"
#include "worker.hpp"

namespace cann_double {

inline constexpr int device_count = 2;
inline constexpr std::size_t memory_capacity = std::size_t{8} << 30;

/// Indexed by aclrtDevResLimitType.
using Cores = std::array<std::uint32_t, 2>;
inline constexpr Cores hardware_cores{24, 48};

/// Core limits, indexed like Cores; 0 where none is set.
using Limits = std::array<std::atomic<std::uint32_t>, 2>;

struct Stream;
std::uint32_t next_stream_id();

/// Calls the process's exception callback, if it has one, and waits for it.
void announce_fault(const Stream& stream, std::uint32_t task, int code);

/// Never freed, since any thread may still name it as its current one.
struct Context {
  int device = 0;
  std::atomic<bool> alive = true;
  std::atomic<bool> stop_on_failure = false;  // for good, once any of its streams was given that mode
  std::atomic<int> stopped_by = 0;            // the fault that then spread to the whole context
  std::shared_ptr<Stream> default_stream;
  std::optional<Worker> callback_thread{std::in_place};

  void require_running() const {
    const int fault = stopped_by;
    require(fault == 0, fault, "the context has stopped after a fault");
  }
};

struct Latch;
struct Model;
struct TaskGroup;
enum class TaskKind { other, kernel, host_function };

/// A stream's part in a capture, a built model or an update.
struct ModelRole {
  std::shared_ptr<Model> model{};
  std::size_t lane = 0;
  std::shared_ptr<TaskGroup> group{};  // that it marks, or without a model updates
  std::size_t updated = 0;
};

struct Stream {
  static constexpr const char* kind = "a stream";

  explicit Stream(Context& owner) : context{owner} {}

  /// Queues work that may fault by throwing a Refusal. A stopped context drops it.
  void queue(std::function<void()> work);

  /// The same, unless a model takes the work.
  void submit(std::function<void()> work, TaskKind task_kind = TaskKind::other);

  /// Waits, then reports the stream's fault.
  void synchronize();
  void report_fault();

  Context& context;
  const std::uint32_t id = next_stream_id();
  std::atomic<std::uint32_t> tasks = 0;
  Limits limits{};
  std::atomic<bool> mode_is_set = false;
  std::atomic<bool> stop_on_failure = false;
  std::mutex mutex;
  std::optional<Refusal> fault;
  bool persistent = false;
  std::atomic<bool> has_role = false;
  ModelRole role;
  Worker worker;
};

struct Event {
  static constexpr const char* kind = "an event";
  using Record = std::shared_future<std::chrono::steady_clock::time_point>;

  Event(Context& owner, std::uint32_t creation_flags) : context{owner}, flags{creation_flags} {}

  Record latest() {
    const std::scoped_lock lock{mutex};
    return record;
  }

  Context& context;
  std::uint32_t flags;
  std::mutex mutex;
  Record record;
  bool reusable = true;
  std::atomic<bool> captured = false;  // until that capture ends
  std::weak_ptr<Model> capture;
  std::shared_ptr<Latch> latch;
};

/// Each returns false if no model has a say, and the stream is to do it now.
bool goes_into_model(Stream& stream, std::function<void()>& work, TaskKind kind);
bool records_in_model(const std::shared_ptr<Event>& event, Stream& stream);
bool waits_in_model(Event& event, const std::shared_ptr<Stream>& stream);

/// For the calls that wait for a stream or ask after it.
void require_outside_model(const Stream& stream);
int live_models();

/// Refuses a thread that has none.
Context& current_context();
int live_contexts();

/// The device as of the thread's last choice of a context. A misuse if it has been reset since.
int cached_device();

/// Whether each device has enabled access to the other.
bool peers_are_linked();

/// The limits of a device that some thread has set.
Limits& device_limits(int id);

/// What phase one of an operator sees on this thread.
Cores cores_of_this_thread();

/// Null stands for the current context's default stream.
std::shared_ptr<Stream> any_stream(aclrtStream handle);

/// The same, but refuses a stream of another context than the current one.
std::shared_ptr<Stream> own_stream(aclrtStream handle);

}  // namespace cann_double
