// Dumping an operator's arguments: to files for NumPy, and to a callback.

#include <cannpp/dump.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>
#include <string>

#include "example.hpp"

using namespace cannpp;

int main() {
  const Device<B> device{0};
  const Stream stream{device};
  DeviceBuffer<float, B> buffer{device, 4 * 8};
  const auto x = buffer.view({4, 8});
  stream.fill(x, 1.0F);

  std::filesystem::path folder;
  {
    const Dump dump{device, "dumps"};
    run<FusedBiasSoftmax<float>>(stream, {.x = x, .y = x});
    dump.flush();
    folder = dump.folder();
  }
  expect(exists(folder / "000000.FusedBiasSoftmax.in0.x.npy"), "x was saved");
  expect(exists(folder / "000000.FusedBiasSoftmax.out3.y.npy"), "y was saved");

  stream.fill(x, -std::numeric_limits<float>::infinity());
  std::string culprit;
  const Dump watch{device, [&](const DumpedTensor& tensor) {
                     const bool bad =
                         std::ranges::any_of(tensor.values<float>(), [](float v) { return std::isnan(v); });
                     if (bad && culprit.empty())
                       culprit = fmt::format("{} of {}", tensor.argument, tensor.op);
                   }};
  run<FusedBiasSoftmax<float>>(stream, {.x = x, .y = x});
  watch.flush();
  expect(culprit == "y of FusedBiasSoftmax", "the callback found the first NaN");
}
