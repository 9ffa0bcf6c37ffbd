// Capturing, updating, building and executing models.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "handles.hpp"
#include "memory.hpp"
#include "model.hpp"

namespace cann_double {
namespace {

std::shared_ptr<Model> own_model(aclmdlRI handle) {
  auto model = handles<Model>().at(handle);
  require(&model->context == &current_context(), ACL_ERROR_RT_MODEL_CONTEXT,
          "the model is of another context");
  return model;
}

std::shared_ptr<Model> built_model(aclmdlRI handle) {
  auto model = own_model(handle);
  require(!model->captured, ACL_ERROR_RT_PARAM_INVALID, "the model is a captured one");
  return model;
}

std::shared_ptr<Stream> captured_stream(aclrtStream handle) {
  auto stream = own_stream(handle);
  require(stream->role.model && stream->role.model->captured, ACL_ERROR_RT_STREAM_NOT_CAPTURED,
          "the stream is not being captured");
  return stream;
}

std::shared_ptr<Stream> bound_stream(aclrtStream handle, const std::shared_ptr<Model>& model) {
  auto stream = own_stream(handle);
  require(stream->persistent && model && stream->role.model == model, ACL_ERROR_RT_STREAM_MODEL,
          "the stream is not bound to the model");
  return stream;
}

/// Appends a task that starts another stream of the same model.
void append_start(aclrtStream started, aclrtStream handle, ModelTask task) {
  const auto model = own_stream(handle)->role.model;
  task.lane = bound_stream(started, model)->role.lane;
  append(*bound_stream(handle, model), std::move(task));
}

/// Each stream but the first must end with a record that some stream waits for.
bool is_joined(const Model& model) {
  return std::all_of(model.lanes.begin() + 1, model.lanes.end(), [](const Lane& lane) {
    return !lane.tasks.empty() && lane.tasks.back().kind == ModelTask::Kind::record &&
           lane.tasks.back().latch->awaited;
  });
}

void drop_groups(Model& model) {
  for (void* group : std::exchange(model.groups, {})) handles<TaskGroup>().remove(group);
}

template <class Integer>
bool compare(const void* left, aclrtCondition condition, const void* right, int device) {
  const auto load = [device](const void* address) {
    Integer value = 0;
    std::memcpy(&value, reach(address, sizeof value, Space::device, device).get(), sizeof value);
    return value;
  };
  const Integer a = load(left);
  const Integer b = load(right);
  return std::array{a == b, a != b, a > b, a >= b, a < b, a <= b}.at(condition);
}

}  // namespace
}  // namespace cann_double

using namespace cann_double;

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode /*mode*/) {
  return model_call(__func__, [&] {
    const auto origin = own_stream(stream);
    require(stream != nullptr && !origin->persistent, ACL_ERROR_RT_PARAM_INVALID,
            "this kind of stream cannot be captured");
    require(!origin->has_role, ACL_ERROR_RT_STREAM_CAPTURED, "the stream is being captured");
    join(std::make_shared<Model>(current_context(), true), origin, true);
  });
}

// Whatever is wrong with the capture, its streams are free afterwards.
aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* model) {
  return model_call<Fails::after_acting>(__func__, [&] {
    result(model) = nullptr;
    const auto origin = captured_stream(stream);
    require(origin->role.lane == 0, ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED,
            "the capture began on another stream");
    const auto captured = origin->role.model;
    for (Lane& lane : captured->lanes) leave(lane);
    for (const auto& event : std::exchange(captured->events, {})) event->captured = false;
    try {
      require(captured->marking == nullptr, ACL_ERROR_STREAM_TASK_GROUP_STATUS, "a task group is open");
      require(is_joined(*captured), ACL_ERROR_RT_STREAM_UNJOINED, "a stream has not rejoined the first");
    } catch (const Refusal&) {
      drop_groups(*captured);
      throw;
    }
    captured->complete = true;
    *model = handles<Model>().add(captured);
  });
}

aclError aclmdlRICaptureTaskGrpBegin(aclrtStream stream) {
  return model_call(__func__, [&] {
    const auto marked = captured_stream(stream);
    ModelRole& role = marked->role;
    require(role.model->marking == nullptr, ACL_ERROR_STREAM_TASK_GROUP_STATUS, "a task group is open");
    role.model->marking = marked.get();
    role.group = std::make_shared<TaskGroup>(TaskGroup{role.model});
  });
}

aclError aclmdlRICaptureTaskGrpEnd(aclrtStream stream, aclrtTaskGrp* group) {
  return model_call<Fails::after_acting>(__func__, [&] {
    ModelRole& role = captured_stream(stream)->role;
    require(role.group != nullptr, ACL_ERROR_STREAM_TASK_GROUP_STATUS, "no task group is open");
    role.model->marking = nullptr;
    result(group) =
        role.model->groups.emplace_back(handles<TaskGroup>().add(std::exchange(role.group, nullptr)));
  });
}

aclError aclmdlRICaptureTaskUpdateBegin(aclrtStream stream, aclrtTaskGrp group) {
  return model_call(__func__, [&] {
    const auto updater = own_stream(stream);
    require_outside_model(*updater);
    const auto updated = handles<TaskGroup>().at(group);
    require(!updater->has_role && !updated->being_updated, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
            "the stream or the group is in an update");
    updated->being_updated = true;
    updater->role.group = updated;
    updater->has_role = true;
  });
}

aclError aclmdlRICaptureTaskUpdateEnd(aclrtStream stream) {
  return model_call<Fails::after_acting>(__func__, [&] {
    const auto updater = own_stream(stream);
    require(updater->role.group && !updater->role.model, ACL_ERROR_STREAM_TASK_GROUP_STATUS,
            "the stream is not in an update");
    const ModelRole role = std::exchange(updater->role, {});
    updater->has_role = false;
    role.group->being_updated = false;
    require(role.updated == role.group->kernels.size(), ACL_ERROR_RT_INTERNAL_ERROR,
            "the update has fewer tasks than the group");
  });
}

aclError aclmdlRIBuildBegin(aclmdlRI* model, uint32_t flag) {
  return model_call(__func__, [&] {
    require(flag == 0, ACL_ERROR_INVALID_PARAM, "the flag must be 0");
    result(model) = handles<Model>().add(std::make_shared<Model>(current_context(), false));
  });
}

aclError aclmdlRIBindStream(aclmdlRI model, aclrtStream stream, uint32_t flag) {
  return model_call(__func__, [&] {
    const auto bound = own_stream(stream);
    require(bound->persistent && !bound->has_role, ACL_ERROR_RT_PARAM_INVALID,
            "only a persistent stream can be bound, and to one model");
    require(flag == 0 || flag == 0x7FFF'FFFF, ACL_ERROR_RT_PARAM_INVALID, "the flag is unknown");
    join(built_model(model), bound, flag == 0);
  });
}

aclError aclmdlRIEndTask(aclmdlRI model, aclrtStream stream) {
  return model_call(__func__, [&] {
    const auto built = built_model(model);
    forbid(built->has_end, "a model has only one end task");
    append(*bound_stream(stream, built), {.kind = ModelTask::Kind::end});
    built->has_end = true;
  });
}

aclError aclmdlRIBuildEnd(aclmdlRI model, void* reserved) {
  return model_call(__func__, [&] {
    require(reserved == nullptr, ACL_ERROR_INVALID_PARAM, "the reserved argument must be null");
    forbid(!built_model(model)->has_end, "a model was built without an end task");
    built_model(model)->complete = true;
  });
}

aclError aclmdlRIUnbindStream(aclmdlRI model, aclrtStream stream) {
  return model_call<Fails::after_acting>(__func__, [&] {
    const auto built = built_model(model);
    forbid(built->unfinished > 0, "a stream was unbound from a model that has yet to run");
    leave(built->lanes[bound_stream(stream, built)->role.lane]);
    built->complete = false;
  });
}

aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t /*priority*/, uint32_t flag) {
  return call(__func__, [&] {
    const auto created = std::make_shared<Stream>(current_context());
    created->persistent = (flag & ACL_STREAM_PERSISTENT) != 0;
    result(stream) = handles<Stream>().add(created);
  });
}

// The double has this kind of event for a model's streams only.
aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag) {
  return call(__func__, [&] {
    const auto created = std::make_shared<Event>(current_context(), flag);
    created->reusable = false;
    result(event) = handles<Event>().add(created);
  });
}

aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  return model_call(__func__, [&] {
    const auto reset = handles<Event>().at(event);
    require(!reset->reusable && (reset->flags & ACL_EVENT_SYNC) != 0 && reset->latch,
            ACL_ERROR_RT_PARAM_INVALID,
            "only a recorded event from aclrtCreateEventWithFlag with ACL_EVENT_SYNC can be reset");
    append(*own_stream(stream), {.kind = ModelTask::Kind::reset, .latch = reset->latch});
  });
}

aclError aclrtActiveStream(aclrtStream sleeping, aclrtStream stream) {
  return model_call(__func__, [&] { append_start(sleeping, stream, {.kind = ModelTask::Kind::activate}); });
}

aclError aclrtSwitchStream(void* left, aclrtCondition condition, void* right, aclrtCompareDataType type,
                           aclrtStream if_true, aclrtStream if_false, aclrtStream stream) {
  return model_call(__func__, [&] {
    require(left != nullptr && right != nullptr && if_false == nullptr, ACL_ERROR_INVALID_PARAM,
            "both values are needed, and no stream for the false side");
    const auto holds = type == ACL_RT_SWITCH_INT64 ? compare<std::int64_t> : compare<std::int32_t>;
    const auto decide = [=, device = current_context().device] {
      return holds(left, condition, right, device);
    };
    append_start(if_true, stream, {.kind = ModelTask::Kind::jump, .condition = decide});
  });
}

aclError aclmdlRIExecuteAsync(aclmdlRI model, aclrtStream stream) {
  return model_call(__func__, [&] {
    const auto executed = own_model(model);
    const auto target = own_stream(stream);
    require_outside_model(*target);
    forbid(!executed->complete, "a model was executed before its end, or after a stream was unbound");
    ++executed->unfinished;
    std::shared_ptr<Model> queued{executed.get(), [executed](Model*) { --executed->unfinished; }};
    target->submit([until_done = std::move(queued)] { until_done->run(); });
  });
}

// CANN waits 10 seconds for a model that is running, and then gives up.
aclError aclmdlRIDestroy(aclmdlRI model) {
  return model_call<Fails::after_acting>(__func__, [&] {
    const auto destroyed = own_model(model);
    require(destroyed->unfinished == 0, ACL_ERROR_RT_MODEL_RUNNING, "the model is still running");
    forbid(std::ranges::any_of(destroyed->lanes, [](const Lane& lane) { return lane.stream != nullptr; }),
           "a model was destroyed with a stream bound");
    drop_groups(*destroyed);
    handles<Model>().remove(model);
  });
}
