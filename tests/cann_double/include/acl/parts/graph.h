// Test double of CANN: the part of acl_rt.h for graphs.
#pragma once

#include "acl/acl_base.h"

using aclmdlRI = void*;
using aclrtTaskGrp = void*;

inline constexpr aclError ACL_ERROR_RT_MODEL_CONTEXT = 107004;
inline constexpr aclError ACL_ERROR_RT_STREAM_MODEL = 107005;
inline constexpr aclError ACL_ERROR_RT_CAPTURE_DEPENDENCY = 107024;
inline constexpr aclError ACL_ERROR_RT_STREAM_UNJOINED = 107025;
inline constexpr aclError ACL_ERROR_RT_STREAM_CAPTURED = 107027;
inline constexpr aclError ACL_ERROR_RT_EVENT_CAPTURED = 107028;
inline constexpr aclError ACL_ERROR_RT_STREAM_NOT_CAPTURED = 107029;
inline constexpr aclError ACL_ERROR_STREAM_CAPTURE_CONFLICT = 107032;
inline constexpr aclError ACL_ERROR_STREAM_TASK_GROUP_STATUS = 107033;
inline constexpr aclError ACL_ERROR_STREAM_TASK_GROUP_INTR = 107034;
inline constexpr aclError ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED = 107036;
inline constexpr aclError ACL_ERROR_RT_MODEL_RUNNING = 107037;
inline constexpr aclError ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT = 507009;

inline constexpr uint32_t ACL_STREAM_PERSISTENT = 4;

enum aclmdlRICaptureMode { ACL_MODEL_RI_CAPTURE_MODE_RELAXED = 2 };
enum aclrtCompareDataType { ACL_RT_SWITCH_INT32 = 0, ACL_RT_SWITCH_INT64 = 1 };

enum aclrtCondition {
  ACL_RT_EQUAL = 0,
  ACL_RT_NOT_EQUAL,
  ACL_RT_GREATER,
  ACL_RT_GREATER_OR_EQUAL,
  ACL_RT_LESS,
  ACL_RT_LESS_OR_EQUAL,
};

extern "C" {

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode);
aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* model);
aclError aclmdlRICaptureTaskGrpBegin(aclrtStream stream);
aclError aclmdlRICaptureTaskGrpEnd(aclrtStream stream, aclrtTaskGrp* group);
aclError aclmdlRICaptureTaskUpdateBegin(aclrtStream stream, aclrtTaskGrp group);
aclError aclmdlRICaptureTaskUpdateEnd(aclrtStream stream);

aclError aclmdlRIBuildBegin(aclmdlRI* model, uint32_t flag);
aclError aclmdlRIBindStream(aclmdlRI model, aclrtStream stream, uint32_t flag);
aclError aclmdlRIEndTask(aclmdlRI model, aclrtStream stream);
aclError aclmdlRIBuildEnd(aclmdlRI model, void* reserved);
aclError aclmdlRIUnbindStream(aclmdlRI model, aclrtStream stream);
aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t priority, uint32_t flag);
aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag);
aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtActiveStream(aclrtStream sleeping, aclrtStream stream);
aclError aclrtSwitchStream(void* left, aclrtCondition condition, void* right, aclrtCompareDataType type,
                           aclrtStream if_true, aclrtStream if_false, aclrtStream stream);

aclError aclmdlRIExecuteAsync(aclmdlRI model, aclrtStream stream);
aclError aclmdlRIDestroy(aclmdlRI model);
}
