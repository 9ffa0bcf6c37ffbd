// Runs each operator on data of a real size, checks it against the float64 reference, and prints its speed.

#include <cannpp/cpu.hpp>
#include <cannpp/reference.hpp>

#include <algorithm>
#include <chrono>
#include <complex>
#include <cstddef>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace {

using namespace cannpp;
using B = Cpu;

/// The same tensor on the host and on the device.
template <class T>
struct Tensor {
  Tensor(const Stream<B>& stream, const Shape& extents)
      : shape{extents}, host(Layout{shape}.size()), buffer{stream.device(), host.size()} {}

  TensorView<T, B> view() { return buffer.view(shape); }

  const std::vector<T>& download(const Stream<B>& stream) {
    stream.copy(buffer, host);
    return host;
  }

  Shape shape;
  std::vector<T> host;
  DeviceBuffer<T, B> buffer;
};

template <class T>
Tensor<T> random_tensor(const Stream<B>& stream, const Shape& shape) {
  static std::minstd_rand engine;
  const auto next = [] { return std::uniform_real_distribution<float>{-2, 2}(engine); };
  Tensor<T> tensor{stream, shape};
  for (T& element : tensor.host) {
    if constexpr (Real<T>) {
      element = static_cast<T>(next());
    } else {
      element = {next(), next()};
    }
  }
  stream.copy(tensor.host, tensor.buffer);
  return tensor;
}

/// Plans once, times a few runs with events, and prints the best. Throws if `check` then finds a wrong
/// element.
template <class Op>
void show(const Stream<B>& stream, std::string_view variant, const ArgsOf<Op, B>& args, const auto& check) {
  auto [workspace_bytes, executor] = get_workspace_size<Op>(stream, args);
  DeviceBuffer<std::byte, B> workspace{stream.device(), workspace_bytes};
  const Event start{stream.device()};
  const Event end{stream.device()};
  Milliseconds best = Milliseconds::max();
  for (int repeat = 0; repeat < 10; ++repeat) {
    stream.record(start);
    executor.execute(stream, workspace);
    stream.record(end);
    best = std::min(best, elapsed(start, end));
  }
  if (const std::optional<std::string> wrong = check()) refuse("{} is wrong: {}", Op::name, *wrong);

  double bytes = 0;
  const auto operands = Op::operands(args);
  for (const Operand<B>& operand : operands) bytes += static_cast<double>(operand.view->size_bytes());
  fmt::print("{:<17}{:<13}{:<16}{:<11}{:>7}{:>9.2f}{:>8.1f}  ok\n", Op::name, variant,
             format_as(operands.back().view->shape()), stream.device().native()->instruction_set(),
             executor.kernel()->job().lanes, best.count(), bytes / best.count() / 1e6);
}

/// OpenFold's MSA row attention: 32 sequences, 8 heads, 256 residues, and heads 32 deep.
template <Real T>
void attention(const Stream<B>& stream, std::string_view type) {
  auto x = random_tensor<T>(stream, {32, 8, 256, 256});
  auto mask = random_tensor<T>(stream, {32, 1, 1, 256});
  auto pair = random_tensor<T>(stream, {1, 8, 256, 256});
  Tensor<T> probs{stream, x.shape};
  show<FusedBiasSoftmax<T>>(
      stream, type, {.x = x.view(), .bias1 = mask.view(), .bias2 = pair.view(), .y = probs.view()}, [&] {
        return reference::fused_bias_softmax({x.host, x.shape}, {{mask.host, mask.shape}},
                                             {{pair.host, pair.shape}})
            .mismatch(probs.download(stream));
      });

  auto grad = random_tensor<T>(stream, {32, 8, 256, 32});
  auto values = random_tensor<T>(stream, {32, 8, 256, 32});
  show<FusedSoftmaxGrad<T>>(
      stream, type,
      {.probs = probs.view(), .grad_output = grad.view(), .values = values.view(), .out = x.view()}, [&] {
        return reference::fused_softmax_grad({probs.host, probs.shape}, {grad.host, grad.shape},
                                             {values.host, values.shape})
            .mismatch(x.download(stream));
      });
}

/// A wavefield times a propagator, as the FFT left them.
void interleaved_wavefield(const Stream<B>& stream, const Shape& grid) {
  using Complex = std::complex<float>;
  auto u = random_tensor<Complex>(stream, grid);
  auto v = random_tensor<Complex>(stream, grid);
  Tensor<Complex> w{stream, grid};
  show<ComplexMul<Complex>>(stream, "interleaved", {.u = u.view(), .v = v.view(), .w = w.view()}, [&] {
    return reference::complex_mul({u.host, grid}, {v.host, grid}, grid).mismatch(w.download(stream));
  });
}

/// The same on planes, and its gradient.
void planar_wavefield(const Stream<B>& stream, const Shape& grid) {
  struct Planes {
    Tensor<float> re, im;
  };
  const auto planes = [&] {
    return Planes{random_tensor<float>(stream, grid), random_tensor<float>(stream, grid)};
  };
  const auto joined = [&](Planes& z) {
    return reference::interleave(z.re.download(stream), z.im.download(stream));
  };
  Planes u = planes();
  Planes v = planes();
  Planes w = planes();
  show<ComplexMul<float>>(
      stream, "planar", {u.re.view(), u.im.view(), v.re.view(), v.im.view(), w.re.view(), w.im.view()},
      [&] { return reference::complex_mul({joined(u), grid}, {joined(v), grid}, grid).mismatch(joined(w)); });

  Planes gu = planes();
  Planes gv = planes();
  show<ComplexMulGrad<float>>(stream, "planar",
                              {w.re.view(), w.im.view(), u.re.view(), u.im.view(), v.re.view(), v.im.view(),
                               gu.re.view(), gu.im.view(), gv.re.view(), gv.im.view()},
                              [&] {
                                const auto expected = reference::complex_mul_grad(
                                    {joined(w), grid}, {joined(u), grid}, {joined(v), grid});
                                const auto wrong = expected.gu.mismatch(joined(gu));
                                return wrong ? wrong : expected.gv.mismatch(joined(gv));
                              });
}

}  // namespace

int main() try {
  const Device<B> device{0};
  const Stream stream{device};
  fmt::print("{:<17}{:<13}{:<16}{:<11}{:>7}{:>9}{:>8}  {}\n", "operator", "variant", "shape", "ISA",
             "threads", "ms", "GB/s", "against float64");
  attention<float>(stream, "fp32");
  attention<bfloat16>(stream, "bf16");
  interleaved_wavefield(stream, {48, 320, 320});
  planar_wavefield(stream, {48, 320, 320});
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
