// Loads an add kernel from a binary file and launches it, first on the whole device and then under a limit.
// The file is the first argument, or else KERNEL_BINARY, which CMake sets to the one that it has built.

#include "example.hpp"

#include EXAMPLE_HEADER(kernel)

#include <cstdint>
#include <vector>

#ifndef KERNEL_BINARY
#define KERNEL_BINARY "add.bin"
#endif

using namespace cannpp;

int main(int argc, char** argv) {
  const char* const path = argc > 1 ? argv[1] : KERNEL_BINARY;
  const Device<B> device{0};
  const Stream stream{device};
  constexpr std::uint32_t count = 8 * 2048;
  DeviceBuffer<float, B> x{device, count};
  DeviceBuffer<float, B> y{device, count};
  DeviceBuffer<float, B> z{device, count};
  std::vector<float> result(count);
  stream.fill(x, 1.0F);
  stream.fill(y, 2.0F);

  const KernelBinary binary{device, path};
  const auto add = binary.function<const float*, const float*, float*, std::uint32_t>("add");
  add.launch(stream, {.blocks = 8}, reading("x", x), reading("y", y), writing("z", z), count);
  stream.copy(z, result);
  expect(result == std::vector(count, 3.0F), "z is x + y");

  const ResLimitScope limit{device, {.vector_cores = 1}};
  const std::size_t blocks = add.blocks_for(stream);
  add.launch(stream, {blocks}, reading("x", x), reading("y", z), writing("z", z), count);
  stream.copy(z, result);
  expect(blocks == 1 && result == std::vector(count, 4.0F),
         "under a limit of one core, one block does it all");
}
