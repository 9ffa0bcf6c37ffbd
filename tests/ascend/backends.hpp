#pragma once

#include "support/harness.hpp"

#include <cannpp/ascend.hpp>

#include <cstddef>
#include <string>
#include <tuple>

#ifdef CANN_DOUBLE_PACKAGES
#include "on_the_double.hpp"
#endif

// clang-format off
#define BACKEND_HEADER(family) <cannpp/ascend/family.hpp>  // NOLINT(bugprone-macro-parentheses)
// clang-format on

namespace cannpp::test {

using Backends = std::tuple<Ascend>;

template <>
struct Traits<Ascend> {
  static constexpr bool exact = false;
  static constexpr std::size_t thinning = 7;

#ifdef CANN_DOUBLE_PACKAGES
  /// Without the custom package and with its oldest and newest revision, each on another release of CANN.
  struct Variant {
    Variant() {
      using enum cann_double::Release;
      cann_double::set_release(revision == "og" ? v8_5 : revision == "packed" ? v9_0 : v9_1);
      cann_double::refuse_repeatable(revision == "og");
    }

    std::string revision = GENERATE("", "og", "packed");
    InstalledPackage package{revision};
    LeakCheck leak_check;
    Catch::ScopedMessage message{
        Catch::MessageBuilder{"INFO", CATCH_INTERNAL_LINEINFO, Catch::ResultWas::Info} << "with package '"
                                                                                       << revision << "'"};
  };
#else
  /// An NPU, with whatever is installed.
  struct Variant {};
#endif
};

}  // namespace cannpp::test
