#pragma once

#include <cannpp/backend/cpu/settings.hpp>
#include <cannpp/core/error.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace cannpp::inline CANNPP_ABI::cpu {

enum class InstructionSet { baseline, avx2, avx512, avx512_bf16, neon };

/// The name that CANNPP_CPU_ISA takes.
constexpr std::string_view format_as(InstructionSet set) noexcept {
  constexpr std::array<std::string_view, 5> names{"baseline", "avx2", "avx512", "avx512bf16", "neon"};
  return names[static_cast<std::size_t>(set)];
}

/// What this machine can run, best first.
inline std::vector<InstructionSet> supported_instruction_sets() {
#if defined(__x86_64__)
  __builtin_cpu_init();  // A static object may get here before the C runtime has looked.
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  // Highway's target for bfloat16 takes the extensions of Ice Lake for granted.
  const bool bf16 = avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vbmi2") &&
                    __builtin_cpu_supports("avx512bitalg") && __builtin_cpu_supports("gfni");
  std::vector<InstructionSet> sets;
  if (bf16) sets.push_back(InstructionSet::avx512_bf16);
  if (avx512) sets.push_back(InstructionSet::avx512);
  if (avx2) sets.push_back(InstructionSet::avx2);
  sets.push_back(InstructionSet::baseline);
  return sets;
#else
  return {InstructionSet::neon};
#endif
}

/// The best one, unless CANNPP_CPU_ISA names another.
inline InstructionSet configured_instruction_set() {
  const std::vector<InstructionSet> supported = supported_instruction_sets();
  const std::string_view text = detail::environment("CANNPP_CPU_ISA");
  if (text.empty()) return supported.front();

  std::string wanted;  // "AVX-512" means "avx512".
  for (const char letter : text) {
    if (letter != '-' && letter != '_')
      wanted += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  std::string offered;
  for (const InstructionSet set : supported) {
    if (format_as(set) == wanted) return set;
    offered.append(" ").append(format_as(set));
  }
  refuse("CANNPP_CPU_ISA is {:?}, but this machine offers:{}", text, offered);
}

}  // namespace cannpp::inline CANNPP_ABI::cpu
