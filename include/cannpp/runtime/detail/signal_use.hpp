#pragma once

#include <cannpp/core/version.hpp>

#include <cstdint>
#include <memory>

namespace cannpp::inline CANNPP_ABI {

/// What a word of memory must be, against the value that a wait names.
enum class Until {
  at_least,  ///< By their signed difference, so a counter may wrap around.
  equal,
  any_bit_set,    ///< The word has one of the value's bits.
  any_bit_clear,  ///< The word lacks one of the value's bits.
};

namespace detail {

[[nodiscard]] constexpr bool satisfies(std::uint64_t word, Until until, std::uint64_t value) noexcept {
  if (until == Until::at_least) return static_cast<std::int64_t>(word - value) >= 0;
  if (until == Until::equal) return word == value;
  return ((until == Until::any_bit_set ? word : ~word) & value) != 0;
}

/// What work of the kind `signal` does. A wait may be queued before the work that releases it, and that work
/// may be another process's. A word is also the work's one operand, but only to keep it alive.
struct SignalUse {
  bool waits = false;  ///< Otherwise it raises the notify or writes the word.

  std::shared_ptr<const void> notify{};  ///< Its identity. Each wait takes one raise. Null for a word.

  const void* word = nullptr;
  std::uint64_t value = 0;
  Until until = Until::equal;  ///< Of a wait.
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
