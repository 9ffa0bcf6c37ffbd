// The softmax step of OpenFold's triangle attention, forward and backward in bf16. The forward pass is
// checked against float64, and the gradient by finite differences in fp32.
//
// For N residues, row i of the pair representation attends from pair (i, j) to pair (i, k). The logits are
// [i, head, j, k]; a mask [N, 1, 1, N] and a pair bias [1, H, N, N] are added to them without being expanded.

#include "example.hpp"

#include <cannpp/reference.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <random>
#include <span>
#include <string_view>
#include <vector>

using namespace cannpp;

namespace {

constexpr std::size_t heads = 4;
constexpr std::size_t channels = 32;

/// On the host, with values that bf16 holds exactly, so that both precisions start from the same numbers.
struct Problem {
  explicit Problem(std::size_t residues) : n{residues}, unpadded{n - n / 8} {
    // A crop is padded to its size. The mask hides the padding, and the loss ignores it.
    for (std::size_t pair = 0; pair < n * n; ++pair)
      mask.push_back(static_cast<bfloat16>(std::max(pair / n, pair % n) < unpadded ? 0 : -1e9F));
    std::ranges::fill(std::span{grad_output}.subspan(unpadded * heads * n * channels), 0);
  }

  std::vector<float> random(std::size_t count) {
    std::normal_distribution<float> normal;
    std::vector<float> drawn(count);
    for (float& value : drawn) value = static_cast<bfloat16>(normal(engine));
    return drawn;
  }

  std::size_t n, unpadded;
  std::mt19937 engine{1};
  std::size_t rows = n * heads * n;
  std::vector<float> logits = random(rows * n);  // q·kᵀ/√D, from a matrix product before this step.
  std::vector<float> pair_bias = random(heads * n * n);
  std::vector<float> values = random(rows * channels);
  std::vector<float> grad_output = random(rows * channels);  // Of the loss, with respect to probs·values.
  std::vector<float> mask;
};

template <class T>
TensorView<T, B> upload(const Stream<B>& stream, const std::vector<float>& values, const Shape& shape) {
  DeviceBuffer<T, B> buffer{stream.device(), values.size()};
  stream.copy(std::vector<T>(values.begin(), values.end()), buffer);
  return buffer.view(shape);
}

template <class T>
std::vector<T> download(const Stream<B>& stream, const TensorView<T, B>& tensor) {
  std::vector<T> values(tensor.size());
  stream.copy(tensor, values);
  return values;
}

/// In place, as OpenFold does it: the logits are the largest tensor of the model.
template <class T>
TensorView<T, B> forward(const Stream<B>& stream, const Problem& problem, const std::vector<float>& bias) {
  const std::size_t n = problem.n;
  const auto logits = upload<T>(stream, problem.logits, {n, heads, n, n});
  const auto mask = upload<T>(stream, problem.mask, {n, 1, 1, n});
  const auto pair_bias = upload<T>(stream, bias, {1, heads, n, n});
  run<FusedBiasSoftmax<T>>(stream, {.x = logits, .bias1 = mask, .bias2 = pair_bias, .y = logits});
  return logits;
}

/// Turns the probabilities into the gradient of the logits.
void backward(const Stream<B>& stream, const Problem& problem, const TensorView<bfloat16, B>& probs) {
  const std::size_t n = problem.n;
  const auto grad_output = upload<bfloat16>(stream, problem.grad_output, {n, heads, n, channels});
  const auto values = upload<bfloat16>(stream, problem.values, {n, heads, n, channels});
  run<FusedSoftmaxGrad<bfloat16>>(
      stream, {.probs = probs, .grad_output = grad_output, .values = values, .out = probs});
}

/// By how much one row's share of the loss, grad_output·(probs·values), differs between two forward passes.
double change_of_loss(const Problem& problem, std::size_t row, const std::vector<float>& from,
                      const std::vector<float>& to) {
  const std::size_t n = problem.n;
  const float* const grad_output = &problem.grad_output[row * channels];
  double change = 0;
  for (std::size_t key = 0; key < n; ++key) {
    const float* const value = &problem.values[(row / n * n + key) * channels];
    const double weight = std::inner_product(value, value + channels, grad_output, 0.0);
    change += weight * (double{to[row * n + key]} - double{from[row * n + key]});
  }
  return change;
}

/// Nudges one key of each row of the pair bias, which nudges one logit in every row. Rows do not affect each
/// other, so two forward passes give a slope for each. Returns the largest error, over the largest slope.
double gradient_error(const Stream<B>& stream, const Problem& problem,
                      const std::vector<bfloat16>& gradient) {
  constexpr float step = 1.0F / 64;
  const std::size_t n = problem.n;
  const auto nudged = [n](std::size_t row) { return row * n + (row / n % heads + row) % n; };
  const auto probs_after = [&](float nudge) {
    std::vector<float> bias = problem.pair_bias;
    for (std::size_t row = 0; row < heads * n; ++row) bias[nudged(row)] += nudge;
    return download(stream, forward<float>(stream, problem, bias));
  };
  const std::vector<float> below = probs_after(-step);
  const std::vector<float> above = probs_after(step);

  double largest_error = 0;
  double largest_slope = 0;
  for (std::size_t row = 0; row < problem.rows; ++row) {
    const double slope = change_of_loss(problem, row, below, above) / (2 * step);
    const double error = std::abs(slope - static_cast<float>(gradient[nudged(row)]));
    if (std::isnan(error)) return error;
    largest_error = std::max(largest_error, error);
    largest_slope = std::max(largest_slope, std::abs(slope));
  }
  return largest_error / largest_slope;
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view text = count > 1 ? arguments[1] : "64";
  std::size_t n = 0;
  if (std::from_chars(text.begin(), text.end(), n).ptr != text.end() || n < 8 || n > 256 || count > 2) {
    fmt::print(stderr, "usage: {} [RESIDUES], from 8 to 256\n", arguments[0]);
    return 2;
  }
  const Problem problem{n};
  const Stream stream{Device<B>{0}};

  const auto tensor = forward<bfloat16>(stream, problem, problem.pair_bias);
  const std::vector<bfloat16> probs = download(stream, tensor);
  backward(stream, problem, tensor);
  const std::vector<bfloat16> gradient = download(stream, tensor);

  const auto expected =
      reference::fused_bias_softmax({problem.logits, {n, heads, n, n}}, {{problem.mask, {n, 1, 1, n}}},
                                    {{problem.pair_bias, {1, heads, n, n}}});
  const auto mismatch = expected.mismatch(probs);
  expect(!mismatch, mismatch.value_or(fmt::format("the softmax of {} matches float64", tensor.shape())));

  bool padding_is_inert = true;
  for (std::size_t index = 0; index < problem.unpadded * heads * n * n; ++index) {
    if (index % n >= problem.unpadded) padding_is_inert &= probs[index] == 0.0F && gradient[index] == 0.0F;
  }
  expect(padding_is_inert, "padded residues get no attention and no gradient");

  // The probabilities and the gradient are each rounded to bf16, by up to 0.4%.
  const double error = gradient_error(stream, problem, gradient);
  expect(error < 0.01,
         fmt::format("{} slopes by finite differences match the gradient, to {:.2f}% of the largest",
                     problem.rows, 100 * error));
}
