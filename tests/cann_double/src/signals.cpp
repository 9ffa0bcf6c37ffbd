// Notifies, and values in memory. A wait polls, as the hardware does.
#include <thread>

#include "handles.hpp"
#include "memory.hpp"
#include "runtime.hpp"
#include "segment.hpp"

namespace cann_double {
namespace {

constexpr int task_timeout = 107020;

struct NotifyFlag {
  static constexpr const char* kind = "a notify";

  explicit NotifyFlag(int own_device)
      : segment{Segment::Use::notify, sizeof(int), own_device}, device{own_device} {
    raised() = 0;
  }

  NotifyFlag(std::uint64_t name, int own_device) : segment{Segment::Use::notify, name}, device{own_device} {}

  std::atomic_ref<int> raised() const { return std::atomic_ref{*reinterpret_cast<int*>(segment.contents())}; }

  Segment segment;
  int device;
  std::atomic<bool> used = false;
};

std::shared_ptr<NotifyFlag> own_notify(aclrtNotify handle) {
  auto notify = handles<NotifyFlag>().at(handle);
  forbid(notify->device != current_context().device, "a notify used on another device");
  return notify;
}

/// Holds the stream until `done`, for at most that many seconds unless they are 0.
void hold_stream(aclrtStream handle, std::uint32_t seconds, std::function<bool()> done) {
  const auto stream = own_stream(handle);
  stream->submit([&context = stream->context, seconds, is_done = std::move(done)] {
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds{seconds};
    while (!is_done() && context.stopped_by == 0) {
      require(seconds == 0 || std::chrono::steady_clock::now() < end, task_timeout, "the wait timed out");
      std::this_thread::sleep_for(std::chrono::microseconds{200});
    }
  });
}

/// A function that gives the word when the stream gets to it.
auto device_word(void* address) {
  require(address != nullptr, ACL_ERROR_INVALID_PARAM, "the address is null");
  forbid(!is_aligned(address, sizeof(std::uint64_t)), "a word is not aligned to 8 bytes");
  return [address, device = current_context().device] {
    return std::reinterpret_pointer_cast<std::uint64_t>(
        reach(address, sizeof(std::uint64_t), Space::device, device));
  };
}

}  // namespace
}  // namespace cann_double

using namespace cann_double;

aclError aclrtCreateNotify(aclrtNotify* notify, uint64_t flags) {
  return call(__func__, [&] {
    require(flags == ACL_NOTIFY_DEFAULT, ACL_ERROR_RT_PARAM_INVALID, "the host cannot use such a notify");
    result(notify) = handles<NotifyFlag>().add(std::make_shared<NotifyFlag>(current_context().device));
  });
}

aclError aclrtDestroyNotify(aclrtNotify notify) {
  return releasing_call(__func__, [&] {
    if (const auto own = own_notify(notify); !own->segment.imported()) own->segment.withdraw();
    handles<NotifyFlag>().remove(notify);
  });
}

aclError aclrtRecordNotify(aclrtNotify notify, aclrtStream stream) {
  return call(__func__, [&] {
    own_notify(notify)->used = true;
    own_stream(stream)->submit([notify] { handles<NotifyFlag>().at(notify)->raised() = 1; });
  });
}

aclError aclrtWaitAndResetNotify(aclrtNotify notify, aclrtStream stream, uint32_t seconds) {
  return call(__func__, [&] {
    forbid(own_notify(notify)->segment.imported(), "a wait on an imported notify");
    own_notify(notify)->used = true;
    hold_stream(stream, seconds,
                [notify] { return handles<NotifyFlag>().at(notify)->raised().exchange(0) != 0; });
  });
}

aclError aclrtNotifyGetExportKey(aclrtNotify notify, char* key, size_t length, uint64_t flags) {
  return call(__func__, [&] {
    forbid(own_notify(notify)->used, "a notify exported after use, which may give it another number");
    own_notify(notify)->segment.publish_as_key(flags, ACL_RT_NOTIFY_EXPORT_FLAG_DISABLE_PID_VALIDATION, key,
                                               length);
  });
}

aclError aclrtNotifySetImportPid(aclrtNotify notify, int32_t* processes, size_t count) {
  return call(__func__, [&] { own_notify(notify)->segment.allow(processes, count); });
}

aclError aclrtNotifyImportByKey(aclrtNotify* notify, const char* key, uint64_t flags) {
  return call(__func__, [&] {
    auto opened = std::make_shared<NotifyFlag>(Segment::name_in(key), current_context().device);
    require(opened->device == opened->segment.device() ||
                flags == ACL_RT_NOTIFY_IMPORT_FLAG_ENABLE_PEER_ACCESS || peers_are_linked(),
            ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "another device's notify needs peer access");
    result(notify) = handles<NotifyFlag>().add(std::move(opened));
  });
}

aclError aclrtValueWrite(void* word, uint64_t value, uint32_t flags, aclrtStream stream) {
  return call(__func__, [&] {
    require(flags == 0, ACL_ERROR_RT_PARAM_INVALID, "the flags are not 0");
    own_stream(stream)->submit([reached = device_word(word), value] { std::atomic_ref{*reached()} = value; });
  });
}

aclError aclrtValueWait(void* word, uint64_t value, uint32_t condition, aclrtStream stream) {
  return call(__func__, [&] {
    require(condition <= ACL_STREAM_WAIT_VALUE_NOR, ACL_ERROR_RT_PARAM_INVALID, "the condition is unknown");
    hold_stream(stream, 0, [reached = device_word(word), value, condition] {
      const std::uint64_t now = std::atomic_ref{*reached()};
      if (condition == ACL_STREAM_WAIT_VALUE_GEQ) return static_cast<std::int64_t>(now - value) >= 0;
      if (condition == ACL_STREAM_WAIT_VALUE_EQ) return now == value;
      return (condition == ACL_STREAM_WAIT_VALUE_AND ? now & value : ~(now | value)) != 0;
    });
  });
}
