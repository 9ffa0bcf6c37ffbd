// The tests' kernels, as a binary for Cpu.

#include <cannpp/cpu/kernel_export.hpp>

#include <cstdint>
#include <exception>

namespace {

void mix(cannpp::cpu::Block block, float scale, std::uint8_t shift, std::uint16_t count, const float* x,
         float* y) noexcept {
  const auto [begin, end] = block.range(count);
  for (std::size_t i = begin; i < end; ++i) y[i] += scale * x[i] + static_cast<float>(shift);
}

/// Its code goes when the binary is unloaded. A test edits the text in a copy of the file.
struct OwnException : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "thrown by revision 1"; }
};

void fail(cannpp::cpu::Block /*block*/) { throw OwnException{}; }

}  // namespace

CANNPP_EXPORT_KERNEL(mix);
CANNPP_EXPORT_KERNEL(fail);
