// Test double of CANN: its profiler's sessions, ranges and marks.
#pragma once

#include <acl/acl_base.h>

inline constexpr uint64_t ACL_PROF_ACL_API = 0x0001;
inline constexpr uint64_t ACL_PROF_TASK_TIME = 0x0002;
inline constexpr uint64_t ACL_PROF_AICORE_METRICS = 0x0004;
inline constexpr uint64_t ACL_PROF_MSPROFTX = 0x0080;

enum aclprofAicoreMetrics {
  ACL_AICORE_ARITHMETIC_UTILIZATION = 0,
  ACL_AICORE_PIPE_UTILIZATION = 1,
  ACL_AICORE_NONE = 0xFF,
};

struct aclprofConfig;
struct aclprofAicoreEvents;

extern "C" {
aclError aclprofInit(const char* path, size_t length);
aclError aclprofFinalize();
aclprofConfig* aclprofCreateConfig(uint32_t* devices, uint32_t count, aclprofAicoreMetrics metrics,
                                   const aclprofAicoreEvents* events, uint64_t data);
aclError aclprofDestroyConfig(const aclprofConfig* config);
aclError aclprofStart(const aclprofConfig* config);
aclError aclprofStop(const aclprofConfig* config);

void* aclprofCreateStamp();
void aclprofDestroyStamp(void* stamp);
aclError aclprofSetStampTraceMessage(void* stamp, const char* message, uint32_t length);
aclError aclprofMark(void* stamp);
aclError aclprofMarkEx(const char* message, size_t length, aclrtStream stream);
aclError aclprofRangeStart(void* stamp, uint32_t* id);
aclError aclprofRangeStop(uint32_t id);
}
