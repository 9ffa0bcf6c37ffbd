#pragma once

// What Ascend's shared memory and notifies have in common.

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/context.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/sharing/shareable.hpp>

#include <acl/acl_rt.h>

#include <array>
#include <cstdint>
#include <functional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace ascend::detail {

inline int bound_device() {
  std::int32_t id = 0;
  check(aclrtGetDevice(&id), "aclrtGetDevice");
  return id;
}

/// Native objects of the bound device, which it keeps open. Any thread may destroy them, newest first.
class Holdings {
 public:
  Holdings() = default;
  Holdings(const Holdings&) = delete;
  Holdings& operator=(const Holdings&) = delete;

  ~Holdings() {
    for (const auto& release : releases_ | std::views::reverse) {
      cannpp::detail::reporting("releasing a shared object or notify", [&] {
        const auto guard = context_.bind();
        release();
      });
    }
  }

  [[nodiscard]] int device() const noexcept { return context_.device(); }
  void add(std::function<void()> release) { releases_.push_back(std::move(release)); }

 private:
  DefaultContext context_{bound_device()};
  std::vector<std::function<void()>> releases_;
};

/// CANN's name for a shared buffer or notify: up to 64 characters and a null.
struct IpcName {
  IpcName() = default;

  explicit IpcName(std::string_view address) {
    if (address.size() >= text.size()) cannpp::detail::Key::malformed();
    address.copy(text.data(), address.size());
  }

  [[nodiscard]] std::string address() const { return text.data(); }

  std::array<char, 65> text{};
};

/// CANN's code does not say why it refused a key.
inline void check_import(aclError status, std::string_view call) {
  try {
    check(status, call);
  } catch (const DeviceLost&) {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw Error{fmt::format("the key may be stale, or this process not on the allow list: {}", error.what()),
                error.code()};
  }
}

}  // namespace ascend::detail

template <>
struct Processes<Ascend> {
  static ProcessId own_id() {
    ProcessId id = 0;
    ascend::check(aclrtDeviceGetBareTgid(&id), "aclrtDeviceGetBareTgid");
    return id;
  }
};

}  // namespace cannpp::inline CANNPP_ABI
