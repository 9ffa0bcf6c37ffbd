// Model running instances: the tasks of some streams, kept to run any number of times.
#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime.hpp"

namespace cann_double {

/// What an event is inside a model.
struct Latch {
  bool raised = false;
  bool awaited = false;
};

struct ModelTask {
  enum class Kind { work, record, wait, reset, jump, activate, end };

  Kind kind = Kind::work;
  std::function<void()> run{};
  std::shared_ptr<Latch> latch{};
  std::size_t lane = 0;  // that a jump or an activation starts
  std::function<bool()> condition{};
};

/// The tasks of one stream.
struct Lane {
  std::shared_ptr<Stream> stream;  // null once it has left
  bool head = true;
  std::deque<ModelTask> tasks{};
};

struct Model {
  static constexpr const char* kind = "a model";

  Model(Context& owner, bool by_capture) : context{owner}, captured{by_capture} {}

  /// On the thread of the stream that executes it.
  void run();

  Context& context;
  const bool captured;
  bool complete = false;
  bool has_end = false;
  std::deque<Lane> lanes;
  std::vector<std::shared_ptr<Event>> events;  // recorded in the capture
  std::vector<void*> groups;
  const Stream* marking = nullptr;  // the stream with an open task group
  std::atomic<int> unfinished = 0;
  std::atomic<bool> running = false;
  std::size_t runs = 0;
};

struct TaskGroup {
  static constexpr const char* kind = "a task group";

  std::shared_ptr<Model> model;
  std::vector<ModelTask*> kernels{};
  bool being_updated = false;
};

/// Holds the one lock over all that models are made of, and runs `body` as a C function's.
template <Fails when = Fails::before_acting, class Body>
int model_call(std::string_view function, Body body) {
  return call<when>(function, [&] {
    const std::scoped_lock lock{immortal<std::recursive_mutex>()};
    body();
  });
}

void join(const std::shared_ptr<Model>& model, const std::shared_ptr<Stream>& stream, bool head);
void leave(Lane& lane);
ModelTask& append(Stream& stream, ModelTask task);

}  // namespace cann_double
