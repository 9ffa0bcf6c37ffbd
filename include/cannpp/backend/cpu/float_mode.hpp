#pragma once

#include <cannpp/core/version.hpp>

#include <cfenv>
#include <cstdint>

namespace cannpp::inline CANNPP_ABI::cpu::detail {

/// Puts this thread in the default floating-point mode and afterwards back, so that a result does not depend
/// on whether it was computed by an application thread that flushes subnormals or rounds another way.
class DefaultFloatMode {
 public:
  DefaultFloatMode() noexcept {
    if (!changed_) return;
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }

  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

  ~DefaultFloatMode() {
    if (changed_) std::fesetenv(&saved_);
  }

 private:
  /// One register read, where saving the environment would cost more than a small operator.
  static bool is_default() noexcept {
#if defined(__x86_64__)
    constexpr unsigned sticky_flags = 0x3F;
    return (__builtin_ia32_stmxcsr() & ~sticky_flags) == 0x1F80;
#else
    std::uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control == 0;
#endif
  }

  bool changed_ = !is_default();
  std::fenv_t saved_;
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
