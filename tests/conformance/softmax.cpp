// FusedBiasSoftmax.

#include "suite.hpp"

#include <bit>
#include <cmath>
#include <cstdint>

namespace cannpp::test {
namespace {

/// Calls `check` with a value of each floating-point type.
void for_each_real(const auto& check) {
  check(float{});
  check(float16{});
  check(bfloat16{});
}

template <class T>
std::vector<float> as_floats(const std::vector<T>& values) {
  return {values.begin(), values.end()};
}

}  // namespace

TEMPLATE_LIST_TEST_CASE("softmax of every width matches the reference", "[softmax]", Backends) {
  const OperatorRig<TestType> rig;
  Random random{2};
  for_each_real([&]<class T>(T) {
    for (std::size_t width = 1; width <= 4100; width += Traits<TestType>::thinning) {
      REQUIRE(verdict(rig.stream, SoftmaxCase<T>{random_tensor<T>(random, {3, width})}) == Verdict{});
    }
  });
}

TEMPLATE_LIST_TEST_CASE("softmax takes many rows, long rows and real attention shapes", "[softmax]",
                        Backends) {
  const OperatorRig<TestType> rig;
  Random random{3};
  for_each_real([&]<class T>(T) {
    const auto check = [&](const Shape& x, const Shape& bias1, const Shape& bias2) {
      const SoftmaxCase<T> test_case{random_tensor<T>(random, x), random_tensor<T>(random, bias1),
                                     random_tensor<T>(random, bias2), MaskedRows::nan, coin(random)};
      CHECK(verdict(rig.stream, test_case) == Verdict{});
    };
    for (const int rows : {65535, 65536, 65537}) check({rows, 3}, {3}, {rows, 1});
    for (const int width : {50257, 1 << 18, (1 << 18) + 1}) check({2, width}, {width}, {2, 1});
    check({2, 3, 4, 5, 7}, {2, 3, 1, 1, 7}, {2, 1, 4, 5, 7});
    check({6, 4, 49, 49}, {6, 1, 1, 49}, {1, 4, 49, 49});
    check({2, 4, 64, 64}, {2, 4, 1, 64}, {2, 4, 64, 64});
    check({2, 1, 2, 1, 2, 2, 3, 5}, {2, 1, 1, 1, 2, 1, 3, 1}, {2, 1, 1, 2, 1, 5});
  });
}

TEMPLATE_LIST_TEST_CASE("softmax holds its bound on peaked and on spread rows", "[softmax]", Backends) {
  const OperatorRig<TestType> rig;
  for (const std::size_t width : {1000U, 4096U, 100'000U, 1'000'003U}) {
    std::vector<float> row(width, -16.64F);
    row[0] = 0;
    CHECK(verdict(rig.stream, SoftmaxCase<float>{tensor_of<float>({width}, row)}) == Verdict{});
    for (std::size_t at = 0; at < width; ++at)
      row[at] = 0.3F - 110 * static_cast<float>(at) / static_cast<float>(width);
    CHECK(verdict(rig.stream, SoftmaxCase<float>{tensor_of<float>({width}, row)}) == Verdict{});
  }
}

TEMPLATE_LIST_TEST_CASE("a bad or fully masked row affects no other", "[softmax]", Backends) {
  const OperatorRig<TestType> rig;
  const std::size_t width = GENERATE(2U, 37U, 300U, 5000U, 270'000U);
  const MaskedRows masked_rows = GENERATE(MaskedRows::nan, MaskedRows::zero);
  for_each_real([&]<class T>(T) {
    std::vector<float> x(5 * width, 0);
    std::fill_n(&x[0], width, -infinity);
    x.at(2 * width - 1) = not_a_number;
    x[2 * width] = infinity;
    std::fill_n(&x[3 * width], width, -infinity);
    x[3 * width + width / 2] = not_a_number;
    SoftmaxCase<T> test_case{.x = tensor_of<T>({5, width}, x), .masked_rows = masked_rows};
    // Rounding must not carry out of a NaN whose every bit is set.
    if constexpr (sizeof(T) == 2)
      test_case.x.values.at(2 * width - 1) = std::bit_cast<T>(std::uint16_t{0xFFFF});
    const auto y = test_case.compute(rig.stream);

    CHECK(test_case.judge(y) == Verdict{});
    const auto first_row = as_floats(y).front();
    CHECK((masked_rows == MaskedRows::zero ? first_row == 0 : std::isnan(first_row)));
    CHECK(std::all_of(&y[width], &y[4 * width], [](float value) { return std::isnan(value); }));
    CHECK(y.back() > 0);
  });
}

TEMPLATE_LIST_TEST_CASE("masked logits give exact zeros", "[softmax]", Backends) {
  const OperatorRig<TestType> rig;
  const std::size_t first = GENERATE(0U, 2047U, 4094U);
  const float mask = GENERATE(-infinity, -1e30F, -104.0F);
  if (!Traits<TestType>::exact && mask == -104) SKIP("the vendor's kernel chooses where results reach 0");
  for_each_real([&]<class T>(T) {
    std::vector<float> x(4096, mask);
    std::vector<float> expected(4096, 0);
    x[first] = x[first + 1] = 0;
    expected[first] = expected[first + 1] = 0.5F;
    CHECK(as_floats(SoftmaxCase<T>{tensor_of<T>({4096}, x)}.compute(rig.stream)) == expected);
  });
}

TEMPLATE_LIST_TEST_CASE("softmax adds and sums in fp32, bias1 first", "[softmax]", Backends) {
  const OperatorRig<TestType> rig;
  const auto lowest = tensor_of<float16>({2}, {-65504, -65504});
  const auto y = as_floats(
      SoftmaxCase<float16>{tensor_of<float16>({2}, {-20, -21}), lowest, lowest}.compute(rig.stream));
  CHECK(std::abs(y[0] - 0.731F) < 1e-3F);
  CHECK(std::abs(y[1] - 0.269F) < 1e-3F);

  for_each_real([&]<class T>(T) {
    const SoftmaxCase<T> zeros{tensor_of<T>({8192}, std::vector<float>(8192, 0))};
    CHECK(as_floats(zeros.compute(rig.stream)) == std::vector(8192, 0x1p-13F));
  });

  // x is lost in the first sum, which the second then undoes.
  const SoftmaxCase<float> ordered{tensor_of<float>({2}, {1, 0}), tensor_of<float>({1}, {1e9F}),
                                   tensor_of<float>({1}, {-1e9F})};
  CHECK(ordered.compute(rig.stream) == std::vector{0.5F, 0.5F});
}

TEMPLATE_LIST_TEST_CASE("a row's bits do not depend on its neighbours", "[softmax]", Backends) {
  if (!Traits<TestType>::exact) SKIP("the vendor's kernel chooses the rounding");
  const OperatorRig<TestType> rig;
  Random random{4};
  for (const std::size_t width : {1U, 7U, 64U, 197U, 1100U, 5000U, 270'000U}) {
    const std::size_t rows = width < 5000 ? 37 : 3;
    const auto row = random_tensor<float>(random, {width});
    const auto alone = SoftmaxCase<float>{row}.compute(rig.stream);
    HostTensor<float> repeated{{rows, width}, {}};
    std::vector<float> expected;
    for (std::size_t count = 0; count < rows; ++count) {
      repeated.values.insert(repeated.values.end(), row.values.begin(), row.values.end());
      expected.insert(expected.end(), alone.begin(), alone.end());
    }
    CHECK(same_bits(SoftmaxCase<float>{repeated}.compute(rig.stream), expected));
  }
}

TEMPLATE_LIST_TEST_CASE("softmax takes one head of a packed tensor, and an expanded bias", "[softmax]",
                        Backends) {
  const OperatorRig<TestType> rig;
  auto packed = rig.upload({0, 0, 9, 9, 0, -infinity, 9, 9});
  auto bias = rig.upload({5});
  run<FusedBiasSoftmax<float>>(rig.stream, {.x = packed.strided_view({2, 2}, {4, 1}),
                                            .bias2 = bias.strided_view({2, 2}, {0, 0}),
                                            .y = packed.strided_view({2, 2}, {4, 1}, 2)});
  CHECK(rig.download(packed) == std::vector<float>{0, 0, 0.5F, 0.5F, 0, -infinity, 1, 0});
}

}  // namespace cannpp::test
