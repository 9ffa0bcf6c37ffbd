// The manual's samples that stand in no example or test. They are compiled, and never run.

#include <cannpp/ascend.hpp>
#include <cannpp/reference.hpp>

#include <aclnnop/aclnn_add.h>

#include <memory>
#include <vector>

#include "torch_npu.hpp"

// NOLINTBEGIN(misc-use-internal-linkage): nothing calls them.
namespace manual {

using namespace cannpp;
using B = Ascend;
using View = TensorView<float, B>;

void my_log(const char* text);
void other_library(aclrtStream stream, const float* input, float* output);

void views(const Device<B>& device, const Stream<B>& stream) {
  DeviceBuffer<float, B> buffer{device, 1024};
  auto matrix = buffer.view({16, 32}, 512);
  auto padded = buffer.strided_view({16, 30}, {32, 1});
  HostBuffer<float, B> host{device, 1024};
  stream.copy_async(host.slice(0, 512), matrix);
}

void borrowing(const Device<B>& device, aclrtStream native_stream, float* pointer, int rows, int columns,
               int pitch, const std::shared_ptr<void>& owner, const View& input, const View& output) {
  auto stream = Stream<B>::borrow(device, native_stream);
  auto view = TensorView<float, B>::borrow(device, pointer, {rows, columns});
  auto kept = TensorView<float, B>::borrow(device, pointer, {rows, columns}, {pitch, 1}, owner);

  stream.submit_native({input}, {output},
                       [&](auto native) { other_library(native, input.data(), output.data()); });
}

void error_handler() {
  set_error_handler([](const Error& error) { my_log(error.what()); });
}

void limit(const Stream<B>& stream, const ArgsOf<FusedBiasSoftmax<float>, B>& args) {
  {
    ResLimitScope limit{stream, {.vector_cores = 4}};
    run<FusedBiasSoftmax<float>>(stream, args);
  }
}

void two_phases(const Device<B>& device, const Stream<B>& stream, const View& x, const View& y,
                const View& x2, const View& y2) {
  auto [bytes, executor] = get_workspace_size<FusedBiasSoftmax<float>>(stream, {.x = x, .y = y});
  DeviceBuffer<std::byte, B> workspace{device, bytes};
  executor.execute(stream, workspace);
  executor.execute(stream);
  executor.rebind({.x = x2, .y = y2});

  run<FusedBiasSoftmax<float>>(stream, {.x = x, .y = y});
}

void references(const std::vector<float>& x_host, const std::vector<float>& bias_host,
                const std::vector<float>& y_host) {
  const auto expected = reference::fused_bias_softmax({x_host, {2, 8}}, {{bias_host, {8}}});
  if (const auto wrong = expected.mismatch(y_host)) fmt::print("{}\n", *wrong);
}

void any_operator(const Stream<B>& stream, const View& x, const View& y, const View& sum) {
  using Add = ascend::Aclnn<aclnnAddGetWorkspaceSize, aclnnAdd>;
  run<Add>(stream, {x, y, 1.0F, sum});
}

void private_format(DeviceBuffer<std::byte, B>& bytes, int size, int k, int n) {
  ascend::AnyTensor weights{.memory = bytes.view({size}),
                            .type = ACL_FLOAT16,
                            .shape = {k, n},
                            .format = ACL_FORMAT_FRACTAL_NZ,
                            .storage_shape = Shape{n / 16, k / 16, 16, 16}};
}

void routes(const Stream<B>& stream, const View& x, const View& y) {
  auto [bytes, executor] = get_workspace_size<FusedBiasSoftmax<float>>(stream, {.x = x, .y = y});
  if (executor.kernel()->route() == ascend::Route::stock) {
    fmt::print("{}\n", executor.kernel()->why_not_custom());
  }

  run<ascend::Stock<FusedBiasSoftmax<float>>>(stream, {.x = x, .y = y});
  run<ascend::Custom<FusedBiasSoftmax<float>>>(stream, {.x = x, .y = y});
}

void beside_torch_npu(const at::Tensor& logits) {
  static const auto& device = *new Device<Ascend>{0};

  const auto stream = Stream<Ascend>::borrow(device, c10_npu::getCurrentNPUStream().stream());
  const auto x =
      TensorView<float, Ascend>::borrow(device, logits.data_ptr<float>(), logits.sizes(), logits.strides());
  run<FusedBiasSoftmax<float>>(stream, {.x = x, .y = x});

  const aclrtStream native = c10_npu::getCurrentNPUStream().stream(false);
  auto planned = std::make_shared<Planned<FusedBiasSoftmax<float>, Ascend>>(
      get_workspace_size<FusedBiasSoftmax<float>>(Stream<Ascend>::borrow(device, native), {.x = x, .y = x}));
  const at::Tensor room =
      at::empty({static_cast<std::int64_t>(planned->workspace_size)}, logits.options().dtype(at::kByte));
  const auto workspace =
      TensorView<std::byte, Ascend>::borrow(device, static_cast<std::byte*>(room.data_ptr()), room.sizes());

  at_npu::native::OpCommand command;
  command.Name("FusedBiasSoftmax")
      .SetCustomHandler([=] {
        planned->executor.execute(Stream<Ascend>::borrow(device, native), workspace);
        return 0;
      })
      .Run();
}

}  // namespace manual
// NOLINTEND(misc-use-internal-linkage)
