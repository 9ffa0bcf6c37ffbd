#pragma once

#include <cannpp/core/version.hpp>

#include <cstdint>
#include <optional>

namespace cannpp::inline CANNPP_ABI {

/// A cap on the cores that operators use. A field that is left out sets no cap of its own.
struct ResLimit {
  // Signed and wide, so that a negative or huge request is seen for what it is.
  std::optional<std::int64_t> cube_cores = std::nullopt;
  std::optional<std::int64_t> vector_cores = std::nullopt;

  /// This limit, with the fields that it leaves out taken from `fallback`.
  [[nodiscard]] constexpr ResLimit or_else(const ResLimit& fallback) const noexcept {
    return {cube_cores ? cube_cores : fallback.cube_cores,
            vector_cores ? vector_cores : fallback.vector_cores};
  }

  friend bool operator==(const ResLimit&, const ResLimit&) = default;
};

/// The cores that operators may use: a limit as it is in force, or the hardware's count.
struct CoreCount {
  std::uint32_t cube_cores;
  std::uint32_t vector_cores;

  /// These counts, replaced by the fields that `limit` sets.
  [[nodiscard]] constexpr CoreCount under(const ResLimit& limit) const noexcept {
    return {static_cast<std::uint32_t>(limit.cube_cores.value_or(cube_cores)),
            static_cast<std::uint32_t>(limit.vector_cores.value_or(vector_cores))};
  }

  constexpr operator ResLimit() const noexcept { return {cube_cores, vector_cores}; }

  friend bool operator==(CoreCount, CoreCount) = default;
};

}  // namespace cannpp::inline CANNPP_ABI
