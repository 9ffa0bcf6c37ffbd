// Times each operator beside cuDNN or cuBLAS and beside a device-to-device copy of as many bytes. It
// prints one line of JSON for each case, for report.py. The argument, if any, seeds the last cases' shapes.

#include "peers.cuh"

#include <cannpp/cuda.cuh>
#include <cannpp/reference.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace cannpp::benchmark {
namespace {

using Complex = std::complex<float>;
using Work = std::function<void()>;

template <class T>
constexpr std::string_view type_name = std::same_as<T, float>      ? "float32"
                                       : std::same_as<T, float16>  ? "float16"
                                       : std::same_as<T, bfloat16> ? "bfloat16"
                                                                   : "complex64";

class Benchmark {
 public:
  template <Real T>
  void softmax(const Shape& shape, bool biased) {
    const auto [batch, heads, queries, keys] = std::array{shape[0], shape[1], shape[2], shape[3]};
    ArgsOf<FusedBiasSoftmax<T>, Cuda> args{.x = random<T>(shape), .y = random<T>(shape)};
    const auto first_row = [&](const TensorView<const T, Cuda>& view) {
      return reference::Tensor{front(view, keys), {keys}};
    };
    auto expected = reference::fused_bias_softmax(first_row(args.x));
    if (biased) {
      args.bias1 = random<T>({batch, 1, 1, keys});
      args.bias2 = random<T>({1, heads, queries, keys});
      expected =
          reference::fused_bias_softmax(first_row(args.x), first_row(*args.bias1), first_row(*args.bias2));
    }
    compare<FusedBiasSoftmax<T>>(biased ? "biased_softmax" : "softmax", args, args.y, expected,
                                 peers_.softmax<T>(args));
  }

  template <Real T>
  void softmax_grad(const Shape& shape, std::int64_t depth) {
    const auto [batch, heads, queries, keys] = std::array{shape[0], shape[1], shape[2], shape[3]};
    const auto probs = random<T>(shape);
    run<FusedBiasSoftmax<T>>(stream_, {.x = probs, .y = probs});
    const ArgsOf<FusedSoftmaxGrad<T>, Cuda> args{probs, random<T>({batch, heads, queries, depth}),
                                                 random<T>({batch, heads, keys, depth}), random<T>(shape)};
    const auto expected = reference::fused_softmax_grad({front(probs, keys), {1, keys}},
                                                        {front(args.grad_output, depth), {1, depth}},
                                                        {front(args.values, keys * depth), {keys, depth}});
    compare<FusedSoftmaxGrad<T>>("softmax_grad", args, args.out, expected, peers_.softmax_grad<T>(args),
                                 depth);
  }

  void complex_products(const Shape& shape) {
    constexpr std::int64_t checked = 256;
    using Interleaved = ComplexMul<Complex>;
    const ArgsOf<Interleaved, Cuda> args{random<Complex>(shape), random<Complex>(shape),
                                         random<Complex>(shape)};
    compare<Interleaved>("complex_mul", args, args.w,
                         reference::complex_mul({front(args.u, checked), {checked}},
                                                {front(args.v, checked), {checked}}, {checked}),
                         peers_.complex_mul(args));

    const auto plane = [&] { return random<float>(shape); };
    const auto ar = plane(), ai = plane(), br = plane(), bi = plane(), out = plane();
    const auto real_part = [&](bool conjugate) {
      const auto joined = [&](const auto& re, const auto& im) {
        return reference::ComplexTensor{reference::interleave(front(re, checked), front(im, checked)),
                                        {checked}};
      };
      const auto product = reference::complex_mul(joined(ar, ai), joined(br, bi), {checked}, conjugate);
      reference::Expected<double> real{{}, product.bounds};
      for (const std::complex<double> value : product.values) real.values.push_back(value.real());
      return real;
    };
    compare<ComplexMul<float>>("planar_mul", {ar, ai, br, bi, out, plane()}, out, real_part(false));
    compare<ComplexMulGrad<float>>("planar_mul_grad",
                                   {ar, ai, plane(), plane(), br, bi, out, plane(), plane(), plane()}, out,
                                   real_part(true));
  }

 private:
  /// A block of prime length, over and over.
  template <class T>
  TensorView<T, Cuda> random(const Shape& shape) {
    DeviceBuffer<T, Cuda> buffer{device_, Layout{shape}.size()};
    std::vector<T> block(std::min<std::size_t>(buffer.size(), 65'537));
    std::uniform_real_distribution<float> uniform{-2, 2};
    for (T& value : block) {
      value = static_cast<T>(uniform(random_));
      if constexpr (!Real<T>) value.imag(uniform(random_));
    }
    stream_.copy(block, buffer.view({block.size()}));
    for (std::size_t done = block.size(); done < buffer.size(); done *= 2) {
      const std::size_t count = std::min(done, buffer.size() - done);
      stream_.copy_async(buffer.view({count}), buffer.view({count}, done));
    }
    return buffer.view(shape);
  }

  template <class T>
  std::vector<std::remove_const_t<T>> front(const TensorView<T, Cuda>& view, std::integral auto count) const {
    std::vector<std::remove_const_t<T>> values(static_cast<std::size_t>(count));
    stream_.copy(TensorView<T, Cuda>::borrow(device_, view.data(), {count}), values);
    return values;
  }

  /// The median of 15 batches of 10 calls, or of as many as start within 50 ms, by the device's clock.
  /// report.py does the same.
  double microseconds(const Work& work) const {
    constexpr int calls = 10;
    const Event start{device_};
    const Event end{device_};
    std::vector<double> batches;
    while (batches.size() < 15 && std::reduce(batches.begin(), batches.end()) * calls < 50'000) {
      work();  // Keeps the device busy while the batch is queued.
      stream_.record(start);
      for (int call = 0; call < calls; ++call) work();
      stream_.record(end);
      batches.push_back(elapsed(start, end).count() * 1000 / calls);
    }
    std::ranges::sort(batches);
    return batches[batches.size() / 2];
  }

  /// The peer rounds between its steps, so it need only come near. One that fails is left out of the case.
  template <class T, class Value>
  std::string time_peer(const Work& peer, const TensorView<T, Cuda>& output,
                        reference::Expected<Value> expected) const {
    if (!peer) return "null";
    double largest = 0;
    for (const Value value : expected.values) largest = std::max(largest, std::abs(value));
    std::ranges::fill(expected.bounds, 0.1 * largest);
    try {
      stream_.fill(output, T{0.0F});
      const double time = microseconds([&] { stream_.submit_native({}, {}, [&](cudaStream_t) { peer(); }); });
      if (const auto wrong = expected.mismatch(front(output, expected.values.size()))) refuse("{}", *wrong);
      return fmt::format("{:.1f}", time);
    } catch (const Error& error) {
      fmt::print(stderr, "The peer of the next case failed: {}\n", error.what());
      return "null";
    }
  }

  /// `expected` is the start of `output`.
  template <class Op, class T, class Value>
  void compare(std::string_view work, const ArgsOf<Op, Cuda>& args, const TensorView<T, Cuda>& output,
               const reference::Expected<Value>& expected, const Work& peer = {},
               std::int64_t depth = 0) const {
    const auto executor = get_workspace_size<Op>(stream_, args).executor;
    const double ours = microseconds([&] { executor.execute(stream_); });
    if (const auto wrong = expected.mismatch(front(output, expected.values.size())))
      refuse("{}: {}", work, *wrong);

    std::size_t bytes = 0;
    for (const Operand<Cuda>& operand : Op::operands(args))
      bytes += operand.view ? operand.view->size_bytes() : 0;
    const DeviceBuffer<std::byte, Cuda> from{device_, bytes / 2};
    DeviceBuffer<std::byte, Cuda> to{device_, bytes / 2};
    const double copy = microseconds([&] { stream_.copy_async(from, to); });

    fmt::print(
        R"({{"work": "{}", "type": "{}", "shape": {}, "depth": {}, "bytes": {}, "cannpp": {:.1f}, "copy": {:.1f}, "nvidia": {}}})"
        "\n",
        work, type_name<T>, output.shape(), depth, bytes, ours, copy, time_peer(peer, output, expected));
    std::fflush(stdout);
  }

  Device<Cuda> device_{0};
  Stream<Cuda> stream_{device_};
  Peers peers_ = stream_.submit_native({}, {}, [](cudaStream_t stream) { return Peers{stream}; });
  std::mt19937 random_{1};
};

/// Enough batches that a tensor of floats has about 256 MiB.
Shape large(std::int64_t heads, std::int64_t queries, std::int64_t keys) {
  return {std::max<std::int64_t>(1, (1 << 26) / (heads * queries * keys)), heads, queries, keys};
}

template <Real T>
void attention_cases(Benchmark& benchmark) {
  // The first two are OpenFold's row attention in training and in fine-tuning.
  for (const Shape& shape : {Shape{128, 8, 256, 256}, Shape{128, 8, 384, 384}, Shape{4, 8, 2048, 2048}}) {
    benchmark.softmax<T>(shape, true);
  }
  benchmark.softmax<T>({128, 8, 256, 256}, false);
  for (const int depth : {32, 64}) benchmark.softmax_grad<T>({128, 8, 256, 256}, depth);
}

/// Rows that are not whole packs, are very narrow or do not fit a block, and a call that is all launch.
template <Real T>
void awkward_cases(Benchmark& benchmark) {
  for (const Shape& shape : {large(12, 197, 197), large(3, 49, 49), Shape{1, 4, 64, 64}}) {
    benchmark.softmax<T>(shape, true);
  }
  for (const int width : {3, 4097, 50257, 1 << 24}) benchmark.softmax<T>(large(1, 1, width), false);
  benchmark.softmax_grad<T>({128, 8, 256, 256}, 128);
  benchmark.softmax_grad<T>(large(12, 197, 197), 64);
  benchmark.softmax_grad<T>(large(8, 2048, 2048), 64);
}

template <Real T>
void drawn_cases(Benchmark& benchmark, std::mt19937& random) {
  const auto between = [&](double least, double most) {
    return std::lround(std::exp(std::uniform_real_distribution{std::log(least), std::log(most)}(random)));
  };
  const auto attention = [&] { return large(between(1, 16), between(16, 1024), between(32, 2048)); };
  benchmark.softmax<T>(attention(), true);
  benchmark.softmax<T>(large(1, 1, between(8, 200'000)), false);
  const Shape shape = attention();
  benchmark.softmax_grad<T>(shape, 8 * between(1, 16));
}

}  // namespace
}  // namespace cannpp::benchmark

int main(int count, char** arguments) try {
  using namespace cannpp;
  if (count > 2) refuse("usage: {} [seed]", arguments[0]);
  const std::string_view text = count > 1 ? arguments[1] : "1";
  std::seed_seq seed(text.begin(), text.end());
  std::mt19937 random{seed};

  // The most important come first, in case the report runs out of time.
  benchmark::Benchmark benchmark;
  benchmark.complex_products({1 << 25});
  benchmark::attention_cases<float>(benchmark);
  benchmark::attention_cases<float16>(benchmark);
  benchmark::attention_cases<bfloat16>(benchmark);
  benchmark::drawn_cases<float>(benchmark, random);
  benchmark::drawn_cases<bfloat16>(benchmark, random);
  benchmark::awkward_cases<float>(benchmark);
  benchmark::awkward_cases<bfloat16>(benchmark);
} catch (const cannpp::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
