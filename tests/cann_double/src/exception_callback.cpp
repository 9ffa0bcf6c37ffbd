// The process's one exception callback.
#include <thread>

#include "runtime.hpp"

struct rtExceptionInfo {  // NOLINT(readability-identifier-naming): the name is CANN's.
  uint32_t device, stream, task, code;
};

namespace cann_double {
namespace {

std::atomic<aclrtExceptionInfoCallback> exception_callback = nullptr;

}  // namespace

void announce_fault(const Stream& stream, std::uint32_t task, int code) {
  const aclrtExceptionInfoCallback callback = exception_callback;
  if (callback == nullptr) return;
  rtExceptionInfo info{static_cast<uint32_t>(stream.context.device), stream.id, task,
                       static_cast<uint32_t>(code)};
  const std::jthread thread{[&] {
    mark_callback_thread();
    callback(&info);
  }};
}

}  // namespace cann_double

aclError aclrtSetExceptionInfoCallback(aclrtExceptionInfoCallback callback) {
  return cann_double::call(__func__, [&] { cann_double::exception_callback = callback; });
}

uint32_t aclrtGetDeviceIdFromExceptionInfo(const aclrtExceptionInfo* info) { return info->device; }
uint32_t aclrtGetStreamIdFromExceptionInfo(const aclrtExceptionInfo* info) { return info->stream; }
uint32_t aclrtGetTaskIdFromExceptionInfo(const aclrtExceptionInfo* info) { return info->task; }
uint32_t aclrtGetErrorCodeFromExceptionInfo(const aclrtExceptionInfo* info) { return info->code; }
