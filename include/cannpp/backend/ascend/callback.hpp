#pragma once

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/status_names.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/runtime/failure_callback.hpp>

#include <acl/acl_rt.h>

#include <cstdint>
#include <mutex>
#include <vector>

namespace cannpp::inline CANNPP_ABI {

/// CANN has one exception callback for the process, and no way to read it. The first object takes that place,
/// and the last one clears it.
template <>
class FaultReports<Ascend> {
 public:
  FaultReports(int device, FaultListener& listener) : device_{device}, listener_{listener} {
    const std::lock_guard registering{all_.registration};
    if (all_.members.empty()) set_callback(announce);
    const std::lock_guard lock{all_.delivery};
    all_.members.push_back(this);
  }

  FaultReports(const FaultReports&) = delete;
  FaultReports& operator=(const FaultReports&) = delete;

  ~FaultReports() {
    const std::lock_guard registering{all_.registration};
    {
      const std::lock_guard lock{all_.delivery};
      std::erase(all_.members, this);
    }
    if (all_.members.empty()) detail::reporting("~FailureCallback", [] { set_callback(nullptr); });
  }

  static int stream_id(aclrtStream stream) {
    std::int32_t id = 0;
    ascend::check(aclrtStreamGetId(stream, &id), "aclrtStreamGetId");
    return id;
  }

 private:
  struct All {
    std::mutex registration;
    std::mutex delivery;  // Never held during a call to CANN, which may hold a lock of its own around ours.
    std::vector<FaultReports*> members;
  };

  static All& all() { return detail::ProcessLocal<All>::get().value; }

  static void set_callback(aclrtExceptionInfoCallback callback) {
    ascend::check(aclrtSetExceptionInfoCallback(callback), "aclrtSetExceptionInfoCallback");
  }

  static void announce(aclrtExceptionInfo* info) noexcept {
    const auto code = static_cast<int>(aclrtGetErrorCodeFromExceptionInfo(info));
    const std::uint32_t task = aclrtGetTaskIdFromExceptionInfo(info);
    const Failure failure{static_cast<int>(aclrtGetDeviceIdFromExceptionInfo(info)),
                          static_cast<int>(aclrtGetStreamIdFromExceptionInfo(info)),
                          {{}, task},
                          code,
                          fmt::format("task {} failed with {} {}", task, code, ascend::status_name(code))};
    const std::lock_guard lock{all().delivery};
    for (FaultReports* member : all().members) {
      if (member->device_ == failure.device) member->listener_.announce(failure);
    }
  }

  All& all_ = all();
  int device_;
  FaultListener& listener_;
};

}  // namespace cannpp::inline CANNPP_ABI
