// The tests' and the example's kernels, as a binary for the CANN double. Each struct is a list of parameters
// as Ascend C lays it out.

#include <cann_double_kernel.hpp>

#include <cstdint>

namespace {

using cann_double::Core;
using cann_double::KernelEntry;

struct MixArguments {
  float scale;
  alignas(4) std::uint8_t shift;
  alignas(4) std::uint16_t count;
  const float* x;
  float* y;
};

void mix(Core& core, const void* arguments) {
  const auto& given = *static_cast<const MixArguments*>(arguments);
  const float* const x = core.at(given.x, given.count);
  float* const y = core.at(given.y, given.count);
  for (std::size_t i = core.block; i < given.count; i += core.blocks) {
    y[i] += given.scale * x[i] + static_cast<float>(given.shift);
  }
}

struct AddArguments {
  const float* x;
  const float* y;
  float* z;
  std::uint32_t count;
};

void add(Core& core, const void* arguments) {
  const auto& given = *static_cast<const AddArguments*>(arguments);
  const float* const x = core.at(given.x, given.count);
  const float* const y = core.at(given.y, given.count);
  float* const z = core.at(given.z, given.count);
  for (std::size_t i = core.block; i < given.count; i += core.blocks) z[i] = x[i] + y[i];
}

void nothing(Core& /*core*/, const void* /*arguments*/) {}

}  // namespace

extern "C" const KernelEntry cann_double_kernel_mix{ACL_KERNEL_TYPE_VECTOR, sizeof(MixArguments), mix};
extern "C" const KernelEntry cann_double_kernel_add{ACL_KERNEL_TYPE_VECTOR, sizeof(AddArguments), add};
extern "C" const KernelEntry cann_double_kernel_on_cubes{ACL_KERNEL_TYPE_CUBE, 0, nothing};
extern "C" const KernelEntry cann_double_kernel_on_both{ACL_KERNEL_TYPE_MIX, 0, nothing};
