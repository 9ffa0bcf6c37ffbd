#pragma once

#include <cannpp/backend/ascend/descriptors.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/core/error.hpp>

#include <aclnn/acl_meta.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string_view>
#include <tuple>
#include <utility>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

using PhaseTwo = aclnnStatus (*)(void* workspace, std::uint64_t bytes, aclOpExecutor* executor,
                                 aclrtStream stream);

/// Calls a GetWorkspaceSize function on the descriptors of `values`, which it makes from left to right.
template <class Function, class... Values>
aclnnStatus call_phase_one(Function function, Descriptors& descriptors, std::uint64_t* bytes,
                           aclOpExecutor** executor, const Values&... values) {
  return std::apply(function, std::tuple{describe(descriptors, values)..., bytes, executor});
}

/// The name of a C function, as the compiler spells it.
template <auto function>
consteval auto function_name() {
  std::string_view name = __PRETTY_FUNCTION__;  // Ends in "function = aclnnAdd]", with or without an &.
  name.remove_suffix(1);
  return name.substr(name.find_last_of(" &:") + 1);
}

/// False if the environment turns CANN's executor cache off. A generated operator must then not be made
/// repeatable: destroying its executor would hand part of it to the cache, which later frees that part.
inline bool executor_cache_is_on() {
  if (const char* limit = std::getenv("ACLNN_CACHE_LIMIT")) {
    char* end = nullptr;
    if (std::strtoull(limit, &end, 10) == 0 && end != limit) return false;
  }
  const char* disabled = std::getenv("DISABLE_L2_CACHE");
  return disabled == nullptr || std::string_view{disabled} != "1";
}

enum class Reuse {
  /// The launch consumes the executor, which leaves CANN free to serve the next plan from its cache.
  none,
  /// The executor is kept if CANN allows; if not, each launch plans again.
  wanted,
  /// The executor is kept and told every address, since one from the cache may still hold an earlier call's.
  pinned,
};

/// One aclnn call with its descriptors and its executor.
class Call {
 public:
  using PhaseOne = std::function<aclnnStatus(Descriptors&, std::uint64_t*, aclOpExecutor**)>;

  /// Runs phase one, so the thread's core limit counts. Without `may_repeat` no executor is kept, whatever
  /// `reuse` says.
  Call(std::string_view name, PhaseOne phase_one, PhaseTwo phase_two, Reuse reuse, bool may_repeat)
      : name_{name},
        phase_one_{std::move(phase_one)},
        phase_two_{phase_two},
        reuse_{may_repeat ? reuse : Reuse::none},
        pinned_{reuse == Reuse::pinned} {
    // Any address will do that is no real tensor's: CANN drops a copy whose two ends are the same.
    plan(Place{std::uintptr_t{1} << 62}.address(nullptr));
    promised_bytes_ = bytes_;
  }

  [[nodiscard]] std::size_t workspace_size() const noexcept { return promised_bytes_; }

  /// Whether `plan_again` has to come before a launch whose temporary tensors lie in `temporaries`.
  [[nodiscard]] bool needs_plan(const void* temporaries) const noexcept {
    return !executor_ || (reuse_ == Reuse::none && !descriptors_.fit(temporaries));
  }

  void plan_again(const void* temporaries) {
    plan(temporaries);
    if (bytes_ <= promised_bytes_) return;
    executor_.reset();
    refuse("{} now asks for {} bytes of workspace, but asked for {} when planned", name_, bytes_,
           promised_bytes_);
  }

  /// Asynchronous. `workspace` has `workspace_size()` bytes.
  void launch(aclrtStream stream, const void* temporaries, void* workspace) {
    if (!descriptors_.fit(temporaries)) descriptors_.set_addresses(executor_.get(), temporaries);
    // Phase two consumes an executor that is not repeatable, even if it fails.
    aclOpExecutor* executor = reuse_ == Reuse::none ? executor_.release() : executor_.get();
    check(phase_two_(bytes_ != 0 ? workspace : nullptr, bytes_, executor, stream), name_);
  }

 private:
  struct DestroyExecutor {
    void operator()(aclOpExecutor* executor) const noexcept {
      cannpp::detail::reporting("~OpExecutor",
                                [&] { check(aclDestroyAclOpExecutor(executor), "aclDestroyAclOpExecutor"); });
    }
  };

  void plan(const void* temporaries) {
    executor_.reset();
    descriptors_.restart(temporaries);
    aclOpExecutor* executor = nullptr;
    const aclnnStatus status = phase_one_(descriptors_, &bytes_, &executor);
    if (status != ACL_SUCCESS) throw_status(status, name_, "GetWorkspaceSize");
    executor_.reset(executor);

    if (reuse_ == Reuse::pinned) {
      check(aclSetAclOpExecutorRepeatable(executor), "aclSetAclOpExecutorRepeatable");
    } else if (reuse_ == Reuse::wanted && aclSetAclOpExecutorRepeatable(executor) != ACL_SUCCESS) {
      // A generated operator's executor may be repeatable in part by now, and then no launch would free it.
      // For the same reason CANN may complain as it destroys it.
      std::ignore = aclDestroyAclOpExecutor(executor_.release());
      take_error_text();
      reuse_ = Reuse::none;
    }
    // Also if it may not repeat: CANN reads the environment as it loads, and may have its cache on after all.
    if (pinned_) descriptors_.set_addresses(executor, temporaries);
  }

  std::string_view name_;
  PhaseOne phase_one_;
  PhaseTwo phase_two_;
  Reuse reuse_;
  bool pinned_;
  std::uint64_t bytes_ = 0;
  std::uint64_t promised_bytes_ = 0;
  Descriptors descriptors_;
  std::unique_ptr<aclOpExecutor, DestroyExecutor> executor_;
};

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
