#pragma once

#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/core/error.hpp>

#include <acl/acl_rt.h>

#include <chrono>
#include <memory>
#include <optional>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

/// Initialises CANN unless the application has. Nothing here ever finalises it: that would pull it from under
/// its other users, and CANN advises against doing so from a destructor.
inline void initialise() {
  [[maybe_unused]] static const bool done = [] {
    const aclError status = aclInit(nullptr);
    if (status != ACL_ERROR_REPEAT_INITIALIZE) check(status, "aclInit");
    take_error_text();
    return true;
  }();
}

/// Null if the thread has none. It may have been destroyed since the thread chose it.
inline aclrtContext current_context() {
  aclrtContext context = nullptr;
  const aclError status = aclrtGetCurrentContext(&context);
  if (status != ACL_ERROR_RT_CONTEXT_NULL) check(status, "aclrtGetCurrentContext");
  return context;
}

/// Tells one opening of a device from another, in every shared library alike.
using OpeningTime = std::chrono::steady_clock::time_point;

/// Gives the thread back the context that it had. One that had none keeps ours: CANN cannot take it away.
class [[nodiscard]] ContextGuard {
 public:
  /// For a call that changes the context by itself.
  ContextGuard() : previous_{current_context()} {}

  /// A thread can seem to have the context of a reopened device while CANN still reads its core limits from
  /// the device object that it has freed. So each thread selects each opening at least once.
  ContextGuard(aclrtContext wanted, OpeningTime opened) : ContextGuard{} {
    static thread_local OpeningTime selected;
    if (previous_ != wanted || selected != opened) {
      check(aclrtSetCurrentContext(wanted), "aclrtSetCurrentContext");
      selected = opened;
    }
    if (previous_ == wanted) previous_ = nullptr;
  }

  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

  ~ContextGuard() {
    if (previous_ == nullptr) return;
    cannpp::detail::reporting("restoring the thread's context", [&] {
      const aclError status = aclrtSetCurrentContext(previous_);
      if (status != ACL_ERROR_RT_PARAM_INVALID) return check(status, "aclrtSetCurrentContext");
      take_error_text();  // CANN had named a context that another thread has destroyed.
    });
  }

 private:
  aclrtContext previous_;
};

/// One reference to a device's default context, which torch_npu and every other user of aclrtSetDevice share.
class DefaultContext {
 public:
  explicit DefaultContext(int device) : device_{device} {
    initialise();
    const ContextGuard guard;
    check(aclrtSetDevice(device), "aclrtSetDevice");
    try {
      context_ = current_context();
    } catch (...) {
      release();
      throw;
    }
  }

  DefaultContext(const DefaultContext&) = delete;
  DefaultContext& operator=(const DefaultContext&) = delete;
  ~DefaultContext() { release(); }

  [[nodiscard]] int device() const noexcept { return device_; }
  [[nodiscard]] aclrtContext native() const noexcept { return context_; }
  ContextGuard bind() const { return ContextGuard{context_, opened_}; }

 private:
  /// Dropping the last reference also clears the thread's context, even if that is another device's.
  void release() const noexcept {
    std::optional<ContextGuard> guard;
    cannpp::detail::reporting("~Device", [&] {
      if (current_context() != context_) guard.emplace();
    });
    cannpp::detail::reporting("~Device", [&] { check(aclrtResetDevice(device_), "aclrtResetDevice"); });
  }

  int device_;
  aclrtContext context_ = nullptr;
  OpeningTime opened_ = std::chrono::steady_clock::now();
};

struct DestroyStream {
  void operator()(aclrtStream stream) const noexcept {
    cannpp::detail::reporting("~Stream", [&] { check(aclrtDestroyStream(stream), "aclrtDestroyStream"); });
  }
};

/// A stream for the backend's own needs. Its context must be current when it dies.
using PrivateStream = std::unique_ptr<void, DestroyStream>;

inline aclrtStream create_stream() {
  aclrtStream stream = nullptr;
  check(aclrtCreateStream(&stream), "aclrtCreateStream");
  return stream;
}

inline void synchronize_stream(aclrtStream stream) {
  check(aclrtSynchronizeStream(stream), "aclrtSynchronizeStream");
}

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
