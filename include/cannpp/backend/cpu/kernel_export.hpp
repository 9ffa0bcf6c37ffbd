#pragma once

#include <cannpp/core/kernel_signature.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

namespace cannpp::inline CANNPP_ABI::cpu {

/// One call of a kernel. Blocks run in any order and some at once, so none may wait for another.
struct Block {
  struct Range {
    std::size_t begin;
    std::size_t end;
  };

  std::size_t index;
  std::size_t count;

  /// This block's part when `size` items are shared evenly among all.
  [[nodiscard]] constexpr Range range(std::size_t size) const noexcept {
    const auto start = [&](std::size_t block) {
      return size / count * block + std::min(block, size % count);
    };
    return {start(index), start(index + 1)};
  }
};

/// What a shared object exports for each kernel. `format` changes whenever the layout of the rest does.
struct KernelExport {
  static constexpr std::uint32_t current_format = 1;

  std::uint32_t format;
  std::span<const KernelParameter> signature;
  void (*run)(Block first, std::size_t end, const KernelArgument* arguments);
};

namespace detail {

template <class Parameter>
Parameter received(const KernelArgument& argument) noexcept {
  std::array<std::byte, sizeof(Parameter)> bytes;  // NOLINT(bugprone-sizeof-expression): may be a pointer.
  std::memcpy(bytes.data(), argument.passed(), bytes.size());
  return std::bit_cast<Parameter>(bytes);
}

template <auto Function, KernelParameterType... Parameters>
constexpr KernelExport export_of(void (* /*signature*/)(Block, Parameters...)) noexcept {
  const auto run = [](Block block, std::size_t end, const KernelArgument* arguments) {
    [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      for (; block.index < end; ++block.index) Function(block, received<Parameters>(arguments[Index])...);
    }(std::index_sequence_for<Parameters...>{});
  };
  return {KernelExport::current_format, kernel_signature<Parameters...>, run};
}

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI::cpu

/// Makes the function `void name(cannpp::cpu::Block, parameters...)` a kernel of this shared object. Write it
/// after the function, outside any anonymous namespace.
#define CANNPP_EXPORT_KERNEL(name)                                                                   \
  extern "C" [[gnu::visibility("default")]] const ::cannpp::cpu::KernelExport cannpp_kernel_##name = \
      ::cannpp::cpu::detail::export_of<name>(name)
