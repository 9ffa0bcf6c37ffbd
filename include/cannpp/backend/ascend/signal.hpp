#pragma once

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/holdings.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/runtime/signal/contract.hpp>

#include <acl/acl_rt.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

namespace cannpp::inline CANNPP_ABI {
namespace ascend::detail {

class Notify {
 public:
  explicit Notify(Ascend& /*backend*/) {
    check(aclrtCreateNotify(&notify_, ACL_NOTIFY_DEFAULT), "aclrtCreateNotify");
    hold();
  }

  [[nodiscard]] aclrtNotify native() const noexcept { return notify_; }
  void raise(aclrtStream stream) const { check(aclrtRecordNotify(notify_, stream), "aclrtRecordNotify"); }

  /// CANN counts whole seconds, and takes 0 for no limit.
  WaitOnHost wait(aclrtStream stream, Timeout timeout) const {
    if (imported_) refuse("on Ascend, only the process that made a notify can wait for it");
    const auto seconds =
        timeout.limited()
            ? std::max<std::int64_t>(1, std::chrono::ceil<std::chrono::seconds>(timeout.limit()).count())
            : 0;
    check(aclrtWaitAndResetNotify(notify_, stream, static_cast<std::uint32_t>(seconds)),
          "aclrtWaitAndResetNotify");
    return {};
  }

  static void abandon() noexcept {}

 protected:
  explicit Notify(const IpcName& name) : imported_{true} {
    check_import(
        aclrtNotifyImportByKey(&notify_, name.text.data(), ACL_RT_NOTIFY_IMPORT_FLAG_ENABLE_PEER_ACCESS),
        "aclrtNotifyImportByKey");
    hold();
  }

 private:
  void hold() {
    holdings_.add([notify = notify_] { check(aclrtDestroyNotify(notify), "aclrtDestroyNotify"); });
  }

  Holdings holdings_;
  aclrtNotify notify_ = nullptr;
  bool imported_ = false;
};

class SharedNotify : public Notify {
 public:
  SharedNotify(Ascend& backend, std::size_t /*bytes*/) : Notify{backend} {}
  SharedNotify(Ascend& /*backend*/, const Invitation& invitation) : Notify{IpcName{invitation.address}} {}

  std::string publish(Audience audience) const {
    IpcName name;
    check(aclrtNotifyGetExportKey(native(), name.text.data(), name.text.size(),
                                  audience == Audience::any_process
                                      ? ACL_RT_NOTIFY_EXPORT_FLAG_DISABLE_PID_VALIDATION
                                      : ACL_RT_NOTIFY_EXPORT_FLAG_DEFAULT),
          "aclrtNotifyGetExportKey");
    return name.address();
  }

  void allow(ProcessId process) const {
    check(aclrtNotifySetImportPid(native(), &process, 1), "aclrtNotifySetImportPid");
  }
};

}  // namespace ascend::detail

template <>
struct Signals<Ascend> {
  using Notify = ascend::detail::Notify;
  using SharedNotify = ascend::detail::SharedNotify;

  static void write_value(aclrtStream stream, const Word<Ascend>& word, std::uint64_t value) {
    ascend::check(aclrtValueWrite(word.address, value, 0, stream), "aclrtValueWrite");
  }

  static WaitOnHost wait_value(Ascend& /*backend*/, aclrtStream stream, const Word<Ascend>& word, Until until,
                               std::uint64_t value, Timeout timeout) {
    if (timeout.limited()) refuse("Ascend cannot time a wait for a value; give synchronize the timeout");
    const auto wait = [&](std::uint32_t condition, std::uint64_t operand) {
      ascend::check(aclrtValueWait(word.address, operand, condition, stream), "aclrtValueWait");
      return WaitOnHost{};
    };
    if (until == Until::at_least) return wait(ACL_STREAM_WAIT_VALUE_GEQ, value);
    if (until == Until::equal) return wait(ACL_STREAM_WAIT_VALUE_EQ, value);
    if (until == Until::any_bit_set) return wait(ACL_STREAM_WAIT_VALUE_AND, value);
    return wait(ACL_STREAM_WAIT_VALUE_NOR, ~value);  // Until ~(word | operand) has a bit.
  }
};

static_assert(WaitsForValues<Ascend> && HasNotifies<Ascend>);

}  // namespace cannpp::inline CANNPP_ABI
