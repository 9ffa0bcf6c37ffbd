// Events of the reusable kind: a new record replaces the old one and leaves queued waits alone.
#include "handles.hpp"
#include "runtime.hpp"

namespace cann_double {
namespace {

std::shared_ptr<Event> own_event(aclrtEvent handle) {
  auto event = handles<Event>().at(handle);
  require(&event->context == &current_context(), ACL_ERROR_RT_STREAM_CONTEXT,
          "the event belongs to another context");
  return event;
}

/// For the calls that wait for an event or ask after it.
std::shared_ptr<Event> real_event(aclrtEvent handle) {
  auto event = own_event(handle);
  require(!event->captured, ACL_ERROR_RT_EVENT_CAPTURED, "the event is part of a capture");
  return event;
}

bool is_reached(const Event::Record& record) {
  return !record.valid() || record.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
}

std::chrono::steady_clock::time_point time_of(aclrtEvent handle) {
  const auto event = real_event(handle);
  const auto record = event->latest();
  require(record.valid(), ACL_ERROR_RT_INTERNAL_ERROR, "the event was never recorded");
  require((event->flags & ACL_EVENT_TIME_LINE) != 0 && is_reached(record),
          ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "the event has no timestamp");
  return record.get();
}

}  // namespace
}  // namespace cann_double

using namespace cann_double;

aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flags) {
  return call(__func__, [&] {
    require(flags != 0, ACL_ERROR_RT_PARAM_INVALID, "an event needs a flag");
    result(event) = handles<Event>().add(std::make_shared<Event>(current_context(), flags));
  });
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return releasing_call(__func__, [&] {
    own_event(event);
    handles<Event>().remove(event);
  });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return call(__func__, [&] {
    const auto recorded = own_event(event);
    const auto target = own_stream(stream);
    target->context.require_running();
    if (records_in_model(recorded, *target)) return;
    const auto reached = std::make_shared<std::promise<std::chrono::steady_clock::time_point>>();
    const std::scoped_lock lock{recorded->mutex};
    recorded->record = reached->get_future().share();
    target->worker.post([reached] { reached->set_value(std::chrono::steady_clock::now()); });
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return call(__func__, [&] {
    const auto awaited = own_event(event);
    require((awaited->flags & ACL_EVENT_SYNC) != 0, ACL_ERROR_RT_PARAM_INVALID,
            "a wait needs ACL_EVENT_SYNC");
    if (waits_in_model(*awaited, own_stream(stream))) return;
    own_stream(stream)->submit([record = awaited->latest()] {
      if (record.valid()) record.wait();
    });
  });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return call(__func__, [&] {
    const auto queried = real_event(event);
    queried->context.require_running();
    result(status) = is_reached(queried->latest()) ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                                   : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return call<Fails::after_acting>(__func__, [&] {
    const auto awaited = real_event(event);
    if (const auto record = awaited->latest(); record.valid()) record.wait();
    awaited->context.require_running();
  });
}

aclError aclrtEventGetTimestamp(aclrtEvent event, uint64_t* microseconds) {
  return call(__func__, [&] {
    result(microseconds) =
        static_cast<uint64_t>(time_of(event).time_since_epoch() / std::chrono::microseconds{1});
  });
}

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end) {
  return call(__func__, [&] {
    result(milliseconds) = std::chrono::duration<float, std::milli>{time_of(end) - time_of(start)}.count();
  });
}
