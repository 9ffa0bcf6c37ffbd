// The samples of docs/interop.md.

#include "conformance/suite.hpp"

#include <cannpp/cpu/pinning.hpp>

#if __has_include(<dlpack/dlpack.h>)

#include <cannpp/dlpack.hpp>
#include <cannpp/mdspan.hpp>

#include <mdspan>

namespace cannpp::test::interop_samples {

using B = Cpu;

TEST_CASE("the samples on interop do what the manual says", "[views]") {
  const Device<B> device{0};
  const Stream stream{device};
  DeviceBuffer<float, B> buffer{device, 4 * 100 * 3 * 8 * 32};

  auto packed = buffer.view({4, 100, 3 * 8 * 32});
  auto heads = packed.reshape({4, 100, 3, 8, 32});
  auto values = heads.select(2, 2).transpose(1, 2);
  auto first_half = values.slice(-2, 0, 50);
  CHECK(first_half.shape() == Shape{4, 8, 50, 32});

  std::vector<float> samples(buffer.size(), 1.0F);
  {
    const PinScope pinned{device, samples};
    stream.copy_async(pinned, buffer);
    run<FusedBiasSoftmax<float>>(stream, {.x = first_half, .y = first_half});
    stream.copy_async(buffer, pinned);
  }
  CHECK((samples[511] == 1 && samples[512] == 1.0F / 32 && samples.back() == 1));

  auto matrix = std::mdspan{samples.data(), 400, 768};
  auto view = from_mdspan(device, matrix);
  DLManagedTensorVersioned* const theirs = to_dlpack(view.slice(1, 0, 4), stream).release();

  auto x = from_dlpack<const float>(device, theirs);
  auto y = DeviceBuffer<float, B>{device, x.size()}.view(x.shape());
  run<FusedBiasSoftmax<float>>(stream, {.x = x, .y = y});
  DLManagedTensorVersioned* const ours = to_dlpack(y, stream).release();
  CHECK(*static_cast<const float*>(ours->dl_tensor.data) == 0.25F);
  ours->deleter(ours);
}

}  // namespace cannpp::test::interop_samples

#endif
