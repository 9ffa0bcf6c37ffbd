#pragma once

// The shapes that the benchmark runs: a fixed list, and more from a seed.

#include "problems.hpp"

#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

namespace cannpp::bench {

enum class Work { softmax, gradient, interleaved_product, planar_product, product_gradient };
enum class Twist { none, in_place, masked, unaligned };

struct Case {
  Work work;
  Type type;
  Shape shape;                  ///< Of the output.
  std::vector<Shape> others{};  ///< The biases; or {D}; or the shape of a broadcast v.
  Twist twist = Twist::none;
};

/// Attention with OpenFold's mask and pair bias.
inline Case attention(Type type, std::int64_t batch, std::int64_t heads, std::int64_t n,
                      Twist twist = Twist::none) {
  return {Work::softmax, type, {batch, heads, n, n}, {{batch, 1, 1, n}, {1, heads, n, n}}, twist};
}

inline Case gradient(Type type, std::int64_t heads, std::int64_t queries, std::int64_t keys,
                     std::int64_t depth) {
  return {Work::gradient, type, {heads, queries, keys}, {Shape{depth}}};
}

inline std::vector<Case> fixed_cases() {
  std::vector<Case> cases;
  const auto add = [&](std::initializer_list<Case> more) { cases.insert(cases.end(), more); };
  for (const Type type : {Type::fp32, Type::bf16, Type::fp16}) {
    const auto biased = [&](const Shape& x, std::vector<Shape> biases) {
      return Case{Work::softmax, type, x, std::move(biases)};
    };
    const auto plain = [&](const Shape& x, Twist twist = Twist::none) {
      return Case{Work::softmax, type, x, {}, twist};
    };
    add({attention(type, 1, 4, 64), attention(type, 4, 8, 128), attention(type, 32, 8, 256),
         attention(type, 64, 4, 49), attention(type, 8, 4, 197, Twist::in_place),
         attention(type, 2, 4, 702, Twist::masked), attention(type, 4, 4, 128, Twist::unaligned),
         biased({2, 4, 64, 128}, {{2, 4, 64, 128}, {2, 4, 64, 128}}),
         biased({8, 8, 256, 256}, {{8, 8, 1, 256}, {8, 8, 256, 256}}),
         biased({128, 8, 128, 128}, {{128, 1, 1, 128}}), biased({128, 128, 4, 1, 4}, {Shape{4}})});
    add({plain({32, 64}), plain({4096, 128}), plain({65536, 256}), plain({65536, 3}), plain({4096, 49}),
         plain({1024, 197}, Twist::in_place), plain({512, 1000}, Twist::unaligned),
         plain({256, 4097}, Twist::masked), plain({64, 50257}), plain({1, 1 << 24})});
    add({gradient(type, 4, 64, 64, 32), gradient(type, 32, 128, 128, 8), gradient(type, 32, 128, 128, 32),
         gradient(type, 256, 256, 256, 32), gradient(type, 8, 64, 128, 64), gradient(type, 4, 128, 128, 20),
         gradient(type, 64, 256, 256, 64), gradient(type, 12, 197, 197, 128),
         gradient(type, 1, 16384, 128, 16), gradient(type, 4, 702, 702, 32),
         gradient(type, 128 * 128 * 4, 1, 4, 16)});
  }
  for (const Work work : {Work::interleaved_product, Work::planar_product, Work::product_gradient}) {
    for (const Shape& shape : {Shape{512}, Shape{4, 1024}, Shape{32, 32, 32}, Shape{1 << 18},
                               Shape{96, 160, 160}, Shape{192, 320, 320}}) {
      add({{work, Type::fp32, shape}});
    }
    add({{work, Type::fp32, {10'001}, {}, Twist::unaligned},
         {work, Type::fp32, {6'000'001}, {}, Twist::unaligned}});
    if (work == Work::product_gradient) continue;
    add({{work, Type::fp32, {1 << 16}, {}, Twist::in_place},
         {work, Type::fp32, {1 << 23}, {}, Twist::in_place},
         {work, Type::fp32, {8, 64, 64}, {{64, 64}}},
         {work, Type::fp32, {32, 512, 512}, {{512, 512}}}});
  }
  return cases;
}

/// Shapes that nobody has tuned for.
inline std::vector<Case> seeded_cases(std::uint32_t seed) {
  std::mt19937 random{seed};
  const auto between = [&](double least, double most) {
    return std::llround(least * std::pow(most / least, static_cast<double>(random()) * 0x1p-32));
  };
  std::vector<Case> cases;
  for (std::size_t round = 0; round < 9; ++round) {
    const auto type = static_cast<Type>(round % 3);
    const std::int64_t n = between(24, 500);
    const std::int64_t width = between(5, 100'000);
    const std::int64_t queries = between(16, 600);
    cases.push_back(attention(type, between(1, 16), 4, n));
    cases.push_back({Work::softmax, type, {between(1e4, 1e7) / width + 1, width}});
    const std::int64_t keys = between(24, 600);
    const std::int64_t depth = between(8, 128);
    cases.push_back(gradient(type, between(1, 48), queries, keys, depth));
    const Work work =
        std::array{Work::interleaved_product, Work::planar_product, Work::product_gradient}[round % 3];
    cases.push_back({work, Type::fp32, {round < 6 ? between(1e3, 5e5) : between(3e6, 1e7)}});
  }
  return cases;
}

}  // namespace cannpp::bench
