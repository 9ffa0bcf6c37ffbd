// Test double of CANN: the part of acl_rt.h for memory and signals that processes share.
#pragma once

#include "acl/acl_base.h"

using aclrtNotify = void*;
using aclrtDrvMemHandle = void*;

inline constexpr uint32_t ACL_NOTIFY_DEFAULT = 0;
inline constexpr uint64_t ACL_RT_NOTIFY_EXPORT_FLAG_DEFAULT = 0;
inline constexpr uint64_t ACL_RT_NOTIFY_EXPORT_FLAG_DISABLE_PID_VALIDATION = 2;
inline constexpr uint64_t ACL_RT_NOTIFY_IMPORT_FLAG_ENABLE_PEER_ACCESS = 2;
inline constexpr uint64_t ACL_RT_IPC_MEM_EXPORT_FLAG_DEFAULT = 0;
inline constexpr uint64_t ACL_RT_IPC_MEM_EXPORT_FLAG_DISABLE_PID_VALIDATION = 1;
inline constexpr uint64_t ACL_RT_IPC_MEM_IMPORT_FLAG_ENABLE_PEER_ACCESS = 1;
inline constexpr uint64_t ACL_RT_VMM_EXPORT_FLAG_DEFAULT = 0;
inline constexpr uint64_t ACL_RT_VMM_EXPORT_FLAG_DISABLE_PID_VALIDATION = 1;
inline constexpr uint32_t ACL_STREAM_WAIT_VALUE_GEQ = 0;
inline constexpr uint32_t ACL_STREAM_WAIT_VALUE_EQ = 1;
inline constexpr uint32_t ACL_STREAM_WAIT_VALUE_AND = 2;
inline constexpr uint32_t ACL_STREAM_WAIT_VALUE_NOR = 3;

enum aclrtMemHandleType { ACL_MEM_HANDLE_TYPE_NONE = 0 };
enum aclrtMemAllocationType { ACL_MEM_ALLOCATION_TYPE_PINNED = 0 };
enum aclrtMemAttr { ACL_HBM_MEM_HUGE = 4 };
enum aclrtMemLocationType { ACL_MEM_LOCATION_TYPE_DEVICE = 1 };
enum aclrtMemGranularityOptions { ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM = 0 };

struct aclrtMemLocation {
  uint32_t id;
  aclrtMemLocationType type;
};

struct aclrtPhysicalMemProp {
  aclrtMemHandleType handleType;
  aclrtMemAllocationType allocationType;
  aclrtMemAttr memAttr;
  aclrtMemLocation location;
  uint64_t reserve;
};

extern "C" {

aclError aclrtDeviceGetBareTgid(int32_t* process);
aclError aclrtMemset(void* to, size_t room, int32_t value, size_t bytes);

aclError aclrtIpcMemGetExportKey(void* memory, size_t bytes, char* key, size_t length, uint64_t flags);
aclError aclrtIpcMemSetImportPid(const char* key, int32_t* processes, size_t count);
aclError aclrtIpcMemImportByKey(void** memory, const char* key, uint64_t flags);
aclError aclrtIpcMemClose(const char* key);

aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp* properties, aclrtMemGranularityOptions option,
                                          size_t* granularity);
aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t bytes, const aclrtPhysicalMemProp* properties,
                             uint64_t flags);
aclError aclrtFreePhysical(aclrtDrvMemHandle handle);
aclError aclrtReserveMemAddress(void** start, size_t bytes, size_t alignment, void* wanted, uint64_t flags);
aclError aclrtReleaseMemAddress(void* start);
aclError aclrtMapMem(void* start, size_t bytes, size_t offset, aclrtDrvMemHandle handle, uint64_t flags);
aclError aclrtUnmapMem(void* start);
aclError aclrtMemExportToShareableHandle(aclrtDrvMemHandle handle, aclrtMemHandleType type, uint64_t flags,
                                         uint64_t* shareable);
aclError aclrtMemSetPidToShareableHandle(uint64_t shareable, int32_t* processes, size_t count);
aclError aclrtMemImportFromShareableHandle(uint64_t shareable, int32_t device, aclrtDrvMemHandle* handle);

aclError aclrtCreateNotify(aclrtNotify* notify, uint64_t flags);
aclError aclrtDestroyNotify(aclrtNotify notify);
aclError aclrtRecordNotify(aclrtNotify notify, aclrtStream stream);
aclError aclrtWaitAndResetNotify(aclrtNotify notify, aclrtStream stream, uint32_t seconds);
aclError aclrtNotifyGetExportKey(aclrtNotify notify, char* key, size_t length, uint64_t flags);
aclError aclrtNotifySetImportPid(aclrtNotify notify, int32_t* processes, size_t count);
aclError aclrtNotifyImportByKey(aclrtNotify* notify, const char* key, uint64_t flags);

aclError aclrtValueWrite(void* word, uint64_t value, uint32_t flags, aclrtStream stream);
aclError aclrtValueWait(void* word, uint64_t value, uint32_t condition, aclrtStream stream);
}
