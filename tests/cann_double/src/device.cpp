// Initialisation, devices and contexts, with their reference counts.
#include <algorithm>
#include <deque>
#include <utility>

#include "cann_double.hpp"
#include "handles.hpp"
#include "runtime.hpp"

namespace cann_double {
namespace {

struct Device {
  Context* default_context = nullptr;
  int references = 0;
  Limits limits{};
  bool reaches_peer = false;
};

struct Process {
  std::mutex mutex;
  std::uint64_t init_references = 0;
  std::array<Device, device_count> devices;
  std::deque<Context> contexts;

  Device& device(int id) {
    require(id >= 0 && id < device_count, ACL_ERROR_RT_INVALID_DEVICEID, "no device has this id");
    return devices[static_cast<std::size_t>(id)];
  }

  Context& open_context(int id) {
    require(init_references > 0, ACL_ERROR_UNINITIALIZE, "aclInit has not been called");
    Context& context = contexts.emplace_back();
    context.device = id;
    context.default_stream = std::make_shared<Stream>(context);
    context.callback_thread->post(mark_callback_thread);
    return context;
  }
};

thread_local Context* this_thread_context = nullptr;

// The context that the thread last selected. CANN caches its device, and reads the thread's limits from that.
thread_local const Context* selected_context = nullptr;

Context* select_context(Context* context) {
  selected_context = context;
  return this_thread_context = context;
}

template <class Body>
auto with_process(Body body) {
  auto& process = immortal<Process>();
  const std::scoped_lock lock{process.mutex};
  return body(process);
}

template <class T>
bool owns_any(const Context& context) {
  return std::ranges::any_of(handles<T>().all(),
                             [&](const auto& item) { return &item->context == &context; });
}

void close_context(Context& context) {
  forbid(owns_any<Stream>(context) || owns_any<Event>(context),
         "a context was released before its streams and events");
  context.alive = false;
  context.default_stream.reset();
  context.callback_thread.reset();
}

Context& live_context(aclrtContext handle) {
  auto* context = static_cast<Context*>(handle);
  require(context != nullptr && context->alive, ACL_ERROR_RT_PARAM_INVALID,
          "the context is null or destroyed");
  return *context;
}

bool has_context() { return this_thread_context != nullptr && this_thread_context->alive; }

}  // namespace

Context& current_context() {
  require(has_context(), ACL_ERROR_RT_CONTEXT_NULL, "this thread has no context");
  return *this_thread_context;
}

int cached_device() {
  const Context& context = current_context();
  forbid(&context != selected_context, "the thread's limits were read from a device that has been reset");
  return context.device;
}

int live_contexts() {
  return with_process([](Process& process) {
    return static_cast<int>(std::ranges::count_if(process.contexts, [](auto& c) { return c.alive.load(); }));
  });
}

Limits& device_limits(int id) {
  if (has_context() && this_thread_context->device == id) return immortal<Process>().device(id).limits;
  return *with_process([&](Process& process) {
    Device& device = process.device(id);
    require(device.references > 0, ACL_ERROR_RT_DEV_SETUP_ERROR, "the device has not been set");
    return &device.limits;
  });
}

bool peers_are_linked() {
  return with_process(
      [](Process& process) { return std::ranges::all_of(process.devices, &Device::reaches_peer); });
}

bool initialised() {
  return with_process([](Process& process) { return process.init_references > 0; });
}

}  // namespace cann_double

using namespace cann_double;

aclError aclInit(const char* /*config*/) {
  return call(__func__, [] {
    const auto before = with_process([](Process& process) { return process.init_references++; });
    require(before == 0, ACL_ERROR_REPEAT_INITIALIZE, "");
  });
}

aclError aclFinalize() {
  return releasing_call(__func__, [] {
    const auto before =
        with_process([](Process& process) { return std::exchange(process.init_references, 0); });
    require(before > 0, ACL_ERROR_REPEAT_FINALIZE, "already finalised");
  });
}

aclError aclFinalizeReference(uint64_t* references) {
  return releasing_call(__func__, [&] {
    with_process([&](Process& process) {
      require(process.init_references > 0, ACL_ERROR_REPEAT_FINALIZE, "already finalised");
      --process.init_references;
      if (references != nullptr) *references = process.init_references;
    });
  });
}

const char* aclrtGetSocName() { return "CANN test double"; }

aclError aclrtGetDeviceCount(uint32_t* count) {
  return call(__func__, [&] { result(count) = device_count; });
}

aclError aclrtGetDeviceInfo(uint32_t id, aclrtDevAttr attribute, int64_t* value) {
  return call(__func__, [&] {
    require(id < device_count, ACL_ERROR_RT_INVALID_DEVICEID, "no device has this id");
    result(value) = attribute == ACL_DEV_ATTR_CUBE_CORE_NUM     ? hardware_cores[ACL_RT_DEV_RES_CUBE_CORE]
                    : attribute == ACL_DEV_ATTR_VECTOR_CORE_NUM ? hardware_cores[ACL_RT_DEV_RES_VECTOR_CORE]
                                                                : std::int64_t{memory_capacity};
  });
}

aclError aclrtSetDevice(int32_t id) {
  return call(__func__, [&] {
    with_process([&](Process& process) {
      Device& device = process.device(id);
      if (device.references == 0) device.default_context = &process.open_context(id);
      ++device.references;
      select_context(device.default_context);
    });
  });
}

aclError aclrtResetDevice(int32_t id) {
  return releasing_call(__func__, [&] {
    with_process([&](Process& process) {
      Device& device = process.device(id);
      require(device.references > 0, ACL_ERROR_RT_CONTEXT_RELEASE_ERROR, "more resets than sets");
      if (--device.references > 0) return;
      for (auto& limit : device.limits) limit = 0;
      device.reaches_peer = false;
      close_context(*std::exchange(device.default_context, nullptr));
      this_thread_context = nullptr;  // whichever device it was on
    });
  });
}

aclError aclrtGetDevice(int32_t* id) {
  return call(__func__, [&] { result(id) = current_context().device; });
}

aclError aclrtDeviceCanAccessPeer(int32_t* can, int32_t id, int32_t peer) {
  return call(__func__, [&] {
    require(id != peer, ACL_ERROR_INVALID_PARAM, "a device is not its own peer");
    result(can) = 1;
  });
}

aclError aclrtDeviceEnablePeerAccess(int32_t peer, uint32_t flags) {
  return call(__func__, [&] {
    const int id = current_context().device;
    require(id != peer && flags == 0, ACL_ERROR_INVALID_PARAM, "the peer or the flags are wrong");
    const bool again =
        with_process([&](Process& process) { return std::exchange(process.device(id).reaches_peer, true); });
    forbid(again, "peer access was enabled twice");
  });
}

aclError aclrtDevicePeerAccessStatus(int32_t id, int32_t peer, int32_t* enabled) {
  return call(__func__, [&] {
    require(id != peer, ACL_ERROR_INVALID_PARAM, "a device is not its own peer");
    result(enabled) = with_process([&](Process& process) { return process.device(id).reaches_peer ? 1 : 0; });
  });
}

aclError aclrtGetRunMode(aclrtRunMode* mode) {
  return call(__func__, [&] { result(mode) = ACL_HOST; });
}

aclError aclrtCreateContext(aclrtContext* context, int32_t id) {
  return call(__func__, [&] {
    with_process([&](Process& process) {
      process.device(id);
      result(context) = select_context(&process.open_context(id));
    });
  });
}

aclError aclrtDestroyContext(aclrtContext context) {
  return releasing_call(__func__, [&] {
    with_process([&](Process& process) {
      Context& closing = live_context(context);
      require(&closing != process.device(closing.device).default_context, ACL_ERROR_RT_PARAM_INVALID,
              "a default context cannot be destroyed");
      close_context(closing);
    });
  });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return call(__func__, [&] { select_context(&live_context(context)); });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return call(__func__, [&] {
    // Asking is no mistake, and leaves no text. The answer may be a context that has been destroyed.
    require(this_thread_context != nullptr || release() == Release::v8_5, ACL_ERROR_RT_CONTEXT_NULL, "");
    if (this_thread_context != nullptr && !this_thread_context->alive) {
      // The thread follows its device into the next opening, as one that called aclrtSetDevice does in CANN.
      with_process([](Process& process) {
        Context* const reopened = process.device(this_thread_context->device).default_context;
        if (reopened != nullptr) this_thread_context = reopened;
      });
    }
    result(context) = this_thread_context;
  });
}
