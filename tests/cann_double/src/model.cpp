// How tasks get into a model, and how it runs.
#include "model.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "handles.hpp"

namespace cann_double {
namespace {

/// One execution. For each lane it has the next task, or nothing while that lane sleeps.
class Execution {
 public:
  explicit Execution(Model& model) : model_{model}, next_(model.lanes.size()) {
    for (std::size_t lane = 0; lane < next_.size(); ++lane) {
      if (model.lanes[lane].head) next_[lane] = 0;
      for (const ModelTask& task : model.lanes[lane].tasks) {
        if (model.captured && task.latch) task.latch->raised = false;
      }
    }
  }

  /// Favours the first lanes and the last in turn, which shows up a missing order in either direction.
  void run() {
    const bool backwards = model_.runs++ % 2 == 1;
    for (std::size_t tried = 0; tried < next_.size() && !ended_;) {
      tried = step(backwards ? next_.size() - 1 - tried : tried) ? 0 : tried + 1;
    }
    forbid(!model_.captured && !ended_, "a model never reached its end task");
    for (std::size_t lane = 0; lane < next_.size(); ++lane) {
      forbid(has_work(lane), "a model ended while one of its streams still had work");
    }
  }

 private:
  bool has_work(std::size_t lane) const {
    return next_[lane] && *next_[lane] < model_.lanes[lane].tasks.size();
  }

  bool step(std::size_t lane) {
    using enum ModelTask::Kind;
    if (!has_work(lane)) return false;
    const ModelTask& task = model_.lanes[lane].tasks[*next_[lane]];
    if (task.kind == wait && !task.latch->raised) return false;
    ++*next_[lane];
    if (task.kind == work) task.run();
    if (task.kind == record || task.kind == reset) task.latch->raised = task.kind == record;
    if (task.kind == end) ended_ = true;
    const bool jumps = task.kind == jump && task.condition();
    if (jumps) next_[lane].reset();
    if (jumps || task.kind == activate) {
      forbid(has_work(task.lane), "a stream was activated while it ran");
      next_[task.lane] = 0;
    }
    return true;
  }

  Model& model_;
  std::vector<std::optional<std::size_t>> next_;
  bool ended_ = false;
};

/// The change is itself a task, of the updating stream.
void queue_update(Stream& stream, std::function<void()> kernel) {
  ModelRole& role = stream.role;
  require(role.updated < role.group->kernels.size(), ACL_ERROR_RT_INTERNAL_ERROR,
          "the update has more tasks than the group");
  stream.queue(
      [model = role.group->model, task = role.group->kernels[role.updated], run = std::move(kernel)] {
        forbid(model->running, "a task was updated while its model ran");
        task->run = run;
      });
  ++role.updated;
}

/// Only the plain kind of event is for a model's streams, and only the reusable kind for all others.
void require_right_kind(const Event& event, const Stream& stream) {
  require(event.reusable != stream.persistent, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
          "this kind of event cannot be used on this kind of stream");
  require(!stream.role.group, ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT, "a task group takes only kernels");
}

}  // namespace

void Model::run() {
  forbid(running.exchange(true), "a model ran twice at once");
  const std::unique_ptr<Model, void (*)(Model*)> done{this, [](Model* model) { model->running = false; }};
  Execution{*this}.run();
}

void join(const std::shared_ptr<Model>& model, const std::shared_ptr<Stream>& stream, bool head) {
  stream->role = {model, model->lanes.size()};
  stream->has_role = true;
  model->lanes.push_back({stream, head});
}

void leave(Lane& lane) {
  lane.stream->has_role = false;
  std::exchange(lane.stream, nullptr)->role = {};
}

ModelTask& append(Stream& stream, ModelTask task) {
  Model* const model = stream.role.model.get();
  require(model != nullptr, ACL_ERROR_RT_STREAM_MODEL, "the stream is not bound to a model");
  forbid(model->complete, "a task was given to a model after its end");
  require(model->marking == nullptr || model->marking == &stream, ACL_ERROR_STREAM_TASK_GROUP_INTR,
          "another stream of the capture has a task group open");
  return model->lanes[stream.role.lane].tasks.emplace_back(std::move(task));
}

bool goes_into_model(Stream& stream, std::function<void()>& work, TaskKind kind) {
  if (!stream.has_role && !stream.persistent) return false;
  const std::scoped_lock lock{immortal<std::recursive_mutex>()};
  const ModelRole& role = stream.role;
  require(!role.group || kind == TaskKind::kernel, ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT,
          "a task group takes only kernels");
  forbid(stream.persistent && kind == TaskKind::host_function,
         "a built model has no documented host functions");
  if (role.group && !role.model) {
    queue_update(stream, std::move(work));
  } else {
    ModelTask& task = append(stream, {.run = std::move(work)});
    if (role.group) role.group->kernels.push_back(&task);
  }
  return true;
}

bool records_in_model(const std::shared_ptr<Event>& event, Stream& stream) {
  if (!stream.has_role && !stream.persistent && event->reusable && !event->captured) return false;
  const std::scoped_lock lock{immortal<std::recursive_mutex>()};
  require_right_kind(*event, stream);
  const auto model = stream.role.model;
  if (event->captured) {
    forbid(!model, "an event of an open capture was recorded outside it, and still counts as captured");
    require(event->capture.lock() == model, ACL_ERROR_STREAM_CAPTURE_CONFLICT,
            "the event is in another capture");
  }
  const auto latch = event->reusable || !event->latch ? std::make_shared<Latch>() : event->latch;
  append(stream, {.kind = ModelTask::Kind::record, .latch = latch});
  event->latch = latch;
  if (model->captured && !event->captured.exchange(true)) {
    event->capture = model;
    model->events.push_back(event);
  }
  return true;
}

bool waits_in_model(Event& event, const std::shared_ptr<Stream>& stream) {
  if (!stream->has_role && !stream->persistent && event.reusable && !event.captured) return false;
  const std::scoped_lock lock{immortal<std::recursive_mutex>()};
  require_right_kind(event, *stream);
  if (event.captured) {
    require(stream != stream->context.default_stream, ACL_ERROR_RT_PARAM_INVALID,
            "the default stream cannot be captured");
    if (!stream->role.model) join(event.capture.lock(), stream, true);
    require(stream->role.model == event.capture.lock(), ACL_ERROR_STREAM_CAPTURE_CONFLICT,
            "the event is in another capture");
  } else if (event.reusable) {
    require(!event.latest().valid(), ACL_ERROR_RT_CAPTURE_DEPENDENCY,
            "the event was recorded outside the capture");
    return true;
  }
  forbid(!event.latch, "a model waits for an event that it has not recorded");
  append(*stream, {.kind = ModelTask::Kind::wait, .latch = event.latch});
  event.latch->awaited = true;
  return true;
}

void require_outside_model(const Stream& stream) {
  require(!stream.persistent, ACL_ERROR_RT_PARAM_INVALID, "a persistent stream cannot be waited for");
  if (!stream.has_role) return;
  const std::scoped_lock lock{immortal<std::recursive_mutex>()};
  require(!stream.role.model, ACL_ERROR_RT_STREAM_CAPTURED, "the stream is being captured");
}

int live_models() { return handles<Model>().size(); }

}  // namespace cann_double
