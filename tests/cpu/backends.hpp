#pragma once

#include "support/harness.hpp"

#include <cannpp/cpu.hpp>

#include <cstddef>
#include <cstdlib>
#include <string>
#include <tuple>

// clang-format off
#define BACKEND_HEADER(family) <cannpp/cpu/family.hpp>  // NOLINT(bugprone-macro-parentheses)
// clang-format on

namespace cannpp::test {

using Backends = std::tuple<Cpu>;

template <>
struct Traits<Cpu> {
  static constexpr bool exact = true;
  static constexpr std::size_t thinning = 1;

  /// Each instruction set that the machine has.
  struct Variant {
    std::string name{format_as(GENERATE(from_range(cpu::supported_instruction_sets())))};
    ScopedVariable variable{"CANNPP_CPU_ISA", name.c_str()};
    Catch::ScopedMessage message{
        Catch::MessageBuilder{"INFO", CATCH_INTERNAL_LINEINFO, Catch::ResultWas::Info} << "on " << name};
  };

  // Enough of both for every test, on any machine.
  static inline const ScopedVariable devices{"CANNPP_CPU_DEVICES", "2"};
  static inline const ScopedVariable threads{"CANNPP_CPU_THREADS", "8"};
};

}  // namespace cannpp::test
