// Streams, their two failure modes, and host functions.
#include <algorithm>
#include <utility>

#include "handles.hpp"
#include "runtime.hpp"

namespace cann_double {

std::uint32_t next_stream_id() {
  static std::atomic<std::uint32_t> next = 0;
  return next++;
}

void Stream::submit(std::function<void()> work, TaskKind task_kind) {
  if (!goes_into_model(*this, work, task_kind)) queue(std::move(work));
}

void Stream::queue(std::function<void()> work) {
  context.require_running();
  worker.post([this, task = std::move(work), number = tasks++] {
    if (context.stopped_by != 0) return;
    try {
      task();
    } catch (const Refusal& refusal) {
      announce_fault(*this, number, refusal.code);
      const std::scoped_lock lock{mutex};
      fault = refusal;  // overwrites an earlier one, as CANN may
      if (context.stop_on_failure) context.stopped_by = refusal.code;
    }
  });
}

void Stream::synchronize() {
  require_outside_model(*this);
  worker.drain();
  report_fault();
}

void Stream::report_fault() {
  const std::scoped_lock lock{mutex};
  if (const auto seen = std::exchange(fault, std::nullopt)) throw Refusal{*seen};
  context.require_running();
}

std::shared_ptr<Stream> any_stream(aclrtStream handle) {
  const Context& context = current_context();
  return handle == nullptr ? context.default_stream : handles<Stream>().at(handle);
}

std::shared_ptr<Stream> own_stream(aclrtStream handle) {
  auto stream = any_stream(handle);
  require(&stream->context == &current_context(), ACL_ERROR_RT_STREAM_CONTEXT,
          "the stream belongs to another context");
  return stream;
}

}  // namespace cann_double

using namespace cann_double;

aclError aclrtCreateStream(aclrtStream* stream) {
  return call(__func__, [&] {
    constexpr int most = 1984 - 1;  // on each device, whose default stream is one
    Context& context = current_context();
    const auto is_here = [&](const auto& other) { return other->context.device == context.device; };
    require(handles<Stream>().size() < most || std::ranges::count_if(handles<Stream>().all(), is_here) < most,
            ACL_ERROR_RT_NO_STREAM_RESOURCE, "the device has no more streams");
    result(stream) = handles<Stream>().add(std::make_shared<Stream>(context));
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return releasing_call(__func__, [&] {
    require(!own_stream(stream)->has_role, ACL_ERROR_RT_STREAM_CAPTURED, "the stream is part of a model");
    own_stream(stream)->worker.drain();
    handles<Stream>().remove(stream);
  });
}

// An injected failure comes after the wait, as a device fault does.
aclError aclrtSynchronizeStream(aclrtStream stream) {
  return call<Fails::after_acting>(__func__, [&] { any_stream(stream)->synchronize(); });
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t milliseconds) {
  return call<Fails::after_acting>(__func__, [&] {
    require(milliseconds >= -1, ACL_ERROR_RT_PARAM_INVALID, "the timeout is below -1");
    forbid(milliseconds == 0, "a timeout of 0 has no documented meaning");
    const auto awaited = any_stream(stream);
    require_outside_model(*awaited);
    if (milliseconds == -1) return awaited->synchronize();
    require(awaited->worker.drain(std::chrono::milliseconds{milliseconds}), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT,
            "the wait timed out");
    awaited->report_fault();
  });
}

aclError aclrtStreamGetId(aclrtStream stream, int32_t* id) {
  return call(__func__, [&] { result(id) = static_cast<int32_t>(any_stream(stream)->id); });
}

aclError aclrtSynchronizeDevice() {
  return call<Fails::after_acting>(__func__, [] {
    const Context& context = current_context();
    auto streams = handles<Stream>().all();
    std::erase_if(streams,
                  [&](const auto& stream) { return &stream->context != &context || stream->persistent; });
    streams.push_back(context.default_stream);
    for (const auto& stream : streams) stream->worker.drain();
    for (const auto& stream : streams) stream->synchronize();
  });
}

aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status) {
  return call(__func__, [&] {
    const auto queried = any_stream(stream);
    require_outside_model(*queried);
    queried->context.require_running();
    result(status) = queried->worker.idle() ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
  });
}

aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode) {
  return call(__func__, [&] {
    const auto target = own_stream(stream);
    require(mode == ACL_STOP_ON_FAILURE || !target->stop_on_failure, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "a stream cannot go back to continuing on failure");
    forbid(target->mode_is_set.exchange(true), "a stream's failure mode was set twice");
    target->stop_on_failure = mode == ACL_STOP_ON_FAILURE;
    if (target->stop_on_failure) target->context.stop_on_failure = true;
  });
}

aclError aclrtLaunchHostFunc(aclrtStream stream, aclrtHostFunc function, void* argument) {
  return call(__func__, [&] {
    require(function != nullptr, ACL_ERROR_RT_PARAM_INVALID, "the host function is null");
    const auto hand_over = [&thread = *current_context().callback_thread, function, argument] {
      const auto done = std::make_shared<std::promise<void>>();
      thread.post([=] {
        function(argument);
        done->set_value();
      });
      done->get_future().wait();
    };
    own_stream(stream)->submit(hand_over, TaskKind::host_function);
  });
}
