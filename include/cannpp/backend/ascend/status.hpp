#pragma once

#include <cannpp/backend/ascend/status_names.hpp>
#include <cannpp/core/error.hpp>

#include <acl/acl_rt.h>

#include <string>
#include <string_view>

namespace cannpp::inline CANNPP_ABI::ascend {
namespace detail {

/// CANN's text for this thread's failures. Reading clears it; left unread, it would end up in a later Error.
inline std::string take_error_text() {
  const char* recent = aclGetRecentErrMsg();
  std::string text = recent != nullptr ? recent : "";
  text.erase(text.find_last_not_of(" \r\n") + 1);
  return text;
}

inline bool is_out_of_memory(int code) noexcept {
  return code == ACL_ERROR_RT_MEMORY_ALLOCATION || code == ACL_ERROR_RT_DEVICE_OOM ||
         code == ACL_ERROR_BAD_ALLOC;
}

/// Whether the current context refuses all work, as it does after a fault on a stop-on-failure stream.
inline bool context_is_dead() {
  aclrtStreamStatus status{};
  const aclError code = aclrtStreamQuery(nullptr, &status);
  if (code != ACL_SUCCESS) take_error_text();
  return code >= ACL_ERROR_RT_INTERNAL_ERROR;
}

[[noreturn, gnu::cold]] inline void throw_status(int code, std::string_view call,
                                                 std::string_view suffix = {}) {
  std::string message = fmt::format("{}{} failed with {}", call, suffix, code);
  if (const std::string_view name = status_name(code); !name.empty()) message += fmt::format(" ({})", name);
  if (const std::string text = take_error_text(); !text.empty()) message += ": " + text;

  constexpr int first_failure_of_the_device = 300000;  // Lower codes blame an argument or a resource.
  if (is_out_of_memory(code)) throw OutOfMemory{message, code};
  if (code >= first_failure_of_the_device && context_is_dead()) throw DeviceLost{message, code};
  throw Error{message, code};
}

}  // namespace detail

/// Turns the status of any CANN call into an Error with the call, the code, its name and CANN's text.
inline void check(int status, std::string_view call) {
  if (status != ACL_SUCCESS) [[unlikely]] {
    detail::throw_status(status, call);
  }
}

}  // namespace cannpp::inline CANNPP_ABI::ascend
