// FusedSoftmaxGrad.

#include "suite.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>

namespace cannpp::test {

TEMPLATE_LIST_TEST_CASE("the gradient of a known case, in place", "[softmax_grad]", Backends) {
  const OperatorRig<TestType> rig;
  const GradientCase<float> test_case{tensor_of<float>({1, 2}, {0.25F, 0.75F}), tensor_of<float>({1, 1}, {1}),
                                      tensor_of<float>({2, 1}, {1, 3}), true};
  CHECK(test_case.compute(rig.stream) == std::vector{-0.375F, 0.375F});
}

TEMPLATE_LIST_TEST_CASE("the gradient takes attention's shapes", "[softmax_grad]", Backends) {
  const OperatorRig<TestType> rig;
  Random random{5};
  const auto check = [&](const Shape& batch, std::size_t queries, std::size_t keys, std::size_t depth) {
    CHECK(verdict(rig.stream, gradient_case<float>(random, batch, queries, keys, depth)) == Verdict{});
    CHECK(verdict(rig.stream, gradient_case<float16>(random, batch, queries, keys, depth)) == Verdict{});
    CHECK(verdict(rig.stream, gradient_case<bfloat16>(random, batch, queries, keys, depth)) == Verdict{});
  };
  check({2, 4}, 64, 64, 64);
  check({2, 2}, 128, 128, 20);
  check({1, 1}, 17, 49, 256);
  check({9, 9, 4}, 1, 4, 16);
  check({}, 700, 33, 8);
  check({}, 3, 9001, 32);
  check({2}, 5, 7, 0);
  check({2}, 11, 300, 0);
  check({3}, 21, 290, 1);
}

TEMPLATE_LIST_TEST_CASE("the gradient holds its bound where small terms follow a large one", "[softmax_grad]",
                        Backends) {
  if (!Traits<TestType>::exact) SKIP("the vendor's kernel chooses the rounding");
  const OperatorRig<TestType> rig;
  SECTION("along D") {
    // Each small term is just under half a unit in the last place of the first.
    std::vector<float> values(512, 0);
    std::fill_n(values.begin(), 256, 0.99F * 0x1p-24F);
    values[0] = 1;
    const GradientCase<float> test_case{tensor_of<float>({1, 2}, {0.01F, 0.99F}),
                                        tensor_of<float>({1, 256}, std::vector<float>(256, 1)),
                                        tensor_of<float>({2, 256}, values)};
    CHECK(verdict(rig.stream, test_case) == Verdict{});
  }
  SECTION("along S") {
    constexpr std::size_t keys = 100'000;
    std::vector<float> probs(keys, 0.99F * 0x1p-25F);
    probs[0] = 0.99F;
    const GradientCase<float> test_case{tensor_of<float>({1, keys}, probs), tensor_of<float>({1, 1}, {1}),
                                        tensor_of<float>({keys, 1}, std::vector<float>(keys, 1))};
    CHECK(verdict(rig.stream, test_case) == Verdict{});
  }
}

TEMPLATE_LIST_TEST_CASE("the gradient does not lose subnormal inputs", "[softmax_grad]", Backends) {
  if (!Traits<TestType>::exact) SKIP("the vendor's kernel chooses the rounding");
  const OperatorRig<TestType> rig;
  Random random{13};
  auto test_case = gradient_case<bfloat16>(random, {2}, GENERATE(1U, 19U), 300, 5);
  const bool tiny_values = GENERATE(false, true);
  for (bfloat16& value : test_case.values.values) value = bfloat16{value * (tiny_values ? 4e-39F : 1e30F)};
  for (bfloat16& value : test_case.grad_output.values)
    value = bfloat16{value * (tiny_values ? 1e30F : 4e-39F)};
  CHECK(verdict(rig.stream, test_case) == Verdict{});
}

TEMPLATE_LIST_TEST_CASE("the bits of the gradient's rows do not depend on how many there are",
                        "[softmax_grad]", Backends) {
  if (!Traits<TestType>::exact) SKIP("the vendor's kernel chooses the rounding");
  const OperatorRig<TestType> rig;
  Random random{14};
  const auto check = [&]<class T>(GradientCase<T> test_case) {
    auto expected = test_case.compute(rig.stream);
    for (const int queries : {4, 3, 2, 1}) {
      for (HostTensor<T>* tensor : {&test_case.probs, &test_case.grad_output}) {
        tensor->shape[0] = queries;
        tensor->values.resize(Layout{tensor->shape}.size());
      }
      expected.resize(test_case.probs.values.size());
      test_case.in_place = queries % 2 == 1;
      CHECK(same_bits(test_case.compute(rig.stream), expected));
    }
  };
  for (const auto& [keys, depth] : {std::pair{3U, 1U}, {37U, 20U}, {16U, 64U}, {50U, 193U}, {530U, 70U}}) {
    check(gradient_case<float>(random, {}, 9, keys, depth));
    check(gradient_case<float16>(random, {}, 9, keys, depth));
    check(gradient_case<bfloat16>(random, {}, 9, keys, depth));
  }
}

TEMPLATE_LIST_TEST_CASE("the bits of a single query do not depend on the other heads", "[softmax_grad]",
                        Backends) {
  if (!Traits<TestType>::exact) SKIP("the vendor's kernel chooses the rounding");
  const OperatorRig<TestType> rig;
  Random random{15};
  const auto check = [&]<class T>(GradientCase<T> test_case) {
    auto expected = test_case.compute(rig.stream);
    CHECK(test_case.judge(expected) == Verdict{});
    for (const int heads : {7, 6, 5, 1}) {
      for (HostTensor<T>* tensor : {&test_case.probs, &test_case.grad_output, &test_case.values}) {
        tensor->shape[0] = heads;
        tensor->values.resize(Layout{tensor->shape}.size());
      }
      expected.resize(test_case.probs.values.size());
      test_case.in_place = heads % 2 == 1;
      CHECK(same_bits(test_case.compute(rig.stream), expected));
    }
  };
  for (const auto& [keys, depth] : {std::pair{4U, 16U}, {300U, 70U}}) {
    check(gradient_case<float>(random, {8}, 1, keys, depth));
    check(gradient_case<bfloat16>(random, {8}, 1, keys, depth));
  }
}

TEMPLATE_LIST_TEST_CASE("the gradient rounds to the nearest bfloat16, and ties to even", "[softmax_grad]",
                        Backends) {
  if (!Traits<TestType>::exact) SKIP("the vendor's kernel chooses the rounding");
  const OperatorRig<TestType> rig;
  // Each value has its opposite, and fp32 holds every sum. So the mean is 0, and out is probs·values.
  constexpr std::size_t keys = 246;
  const std::size_t queries = GENERATE(3U, 128U);
  std::vector<float> values, probs;
  std::vector<bfloat16> expected;
  for (float value = 128; values.size() < keys; ++value) values.insert(values.end(), {value, -value});
  for (std::size_t query = 0; query < queries; ++query) {
    probs.insert(probs.end(), keys, static_cast<float>(255 - query) * 0x1p-16F);
    for (const float value : values) expected.emplace_back(probs.back() * value);
  }
  GradientCase<bfloat16> test_case{tensor_of<bfloat16>({queries, keys}, probs),
                                   tensor_of<bfloat16>({queries, 1}, std::vector<float>(queries, 1)),
                                   tensor_of<bfloat16>({keys, 1}, values)};
  CHECK(same_bits(test_case.compute(rig.stream), expected));

  // Rounding must not carry out of a NaN whose every bit is set.
  test_case.values.values[0] = std::bit_cast<bfloat16>(std::uint16_t{0xFFFF});
  CHECK(std::ranges::all_of(test_case.compute(rig.stream), [](float value) { return std::isnan(value); }));
}

TEMPLATE_LIST_TEST_CASE("the gradient agrees with finite differences", "[softmax_grad]", Backends) {
  const OperatorRig<TestType> rig;
  Random random{6};
  constexpr std::size_t keys = 5;
  const auto x = random_tensor<float>(random, {1, keys}, 1);
  const auto values = random_tensor<float>(random, {keys, 1}, 1);
  const auto softmax = [&](const HostTensor<float>& logits) {
    return SoftmaxCase<float>{logits}.compute(rig.stream);
  };
  const auto loss = [&](std::size_t key, float nudge) {
    HostTensor<float> nudged = x;
    nudged.values[key] += nudge;
    return std::inner_product(values.values.begin(), values.values.end(), softmax(nudged).begin(), 0.0F);
  };
  const auto out =
      GradientCase<float>{{x.shape, softmax(x)}, tensor_of<float>({1, 1}, {1}), values}.compute(rig.stream);
  for (std::size_t key = 0; key < keys; ++key) {
    CHECK(std::abs((loss(key, 0.01F) - loss(key, -0.01F)) / 0.02F - out[key]) < 1e-4F);
  }
}

}  // namespace cannpp::test
