#pragma once

// Seeded operator calls over ranks, widths, broadcasts, offsets, padded rows, shuffled axes and aliasing.

#include "cases.hpp"

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace cannpp::test {

inline bool coin(Random& random) { return random() % 2 == 0; }

/// Mostly small, sometimes up to `most`.
inline std::size_t random_extent(Random& random, std::size_t most) {
  return pick(random, 1, std::array<std::size_t, 4>{4, 20, most / 8 + 1, most}[random() % 4]);
}

/// Up to `max_axes` leading axes with at most `max_size` elements in all.
inline Shape random_batch(Random& random, std::size_t max_axes, std::size_t max_size) {
  Shape shape;
  for (std::size_t axes = pick(random, 0, max_axes); axes > 0; --axes) {
    const std::size_t extent = std::min(random_extent(random, 4), max_size);
    shape.push_back(static_cast<std::int64_t>(extent));
    max_size /= extent;
  }
  return shape;
}

inline Shape extended(Shape shape, const Shape& more) {
  for (const std::int64_t extent : more) shape.push_back(extent);
  return shape;
}

/// A shape that broadcasts to `target`.
inline Shape random_broadcast(Random& random, const Shape& target) {
  Shape shape;
  for (std::size_t axis = coin(random) ? 0 : pick(random, 0, target.size() - 1); axis < target.size();
       ++axis) {
    shape.push_back(random() % 3 == 0 ? 1 : target[axis]);
  }
  return shape;
}

inline void scatter(Random& random, std::span<Placement> placements) {
  const bool padded = random() % 4 == 0;
  const bool shuffled = random() % 4 == 0;
  for (Placement& placement : placements) {
    placement = {pick(random, 0, 7), padded ? pick(random, 0, 3) : 0,
                 shuffled && coin(random) ? random() : 0};
  }
}

template <Real T>
SoftmaxCase<T> random_softmax(Random& random) {
  const Shape shape = extended(random_batch(random, 7, 96), {random_extent(random, 600)});
  SoftmaxCase<T> test_case{random_tensor<T>(random, shape, coin(random) ? 4 : 40)};
  if (coin(random)) test_case.bias1 = random_tensor<T>(random, random_broadcast(random, shape));
  if (coin(random)) test_case.bias2 = random_tensor<T>(random, random_broadcast(random, shape));
  test_case.in_place = coin(random);
  scatter(random, test_case.placements);
  return test_case;
}

template <Real T>
GradientCase<T> gradient_case(Random& random, const Shape& batch, std::size_t queries, std::size_t keys,
                              std::size_t depth) {
  const Shape shape = extended(batch, {queries, keys});
  HostTensor<T> probs{shape, {}};
  for (const double p : reference::fused_bias_softmax(random_tensor<float>(random, shape)).values) {
    probs.values.push_back(static_cast<T>(static_cast<float>(p)));
  }
  return {probs, random_tensor<T>(random, extended(batch, {queries, depth}), 2),
          random_tensor<T>(random, extended(batch, {keys, depth}), 2)};
}

template <Real T>
GradientCase<T> random_gradient(Random& random) {
  const Shape batch = random_batch(random, 6, 6);
  const std::size_t queries = random_extent(random, 50);
  const std::size_t keys = random_extent(random, 300);
  GradientCase<T> test_case = gradient_case<T>(random, batch, queries, keys, random_extent(random, 140));
  test_case.in_place = coin(random);
  scatter(random, test_case.placements);
  return test_case;
}

inline ProductCase random_product(Random& random) {
  const Shape shape = extended(random_batch(random, 7, 48), {random_extent(random, 900)});
  const bool over_u = coin(random);
  ProductCase test_case{
      .u = random_tensor<Complex>(random, over_u ? shape : random_broadcast(random, shape)),
      .v = random_tensor<Complex>(random, coin(random) ? shape : random_broadcast(random, shape)),
      .shape = shape,
      .planar = coin(random),
      .conjugate_v = coin(random),
      .over_u = over_u};
  scatter(random, test_case.placements);
  return test_case;
}

inline ProductGradientCase product_gradient_case(Random& random, const Shape& shape) {
  return {random_tensor<Complex>(random, shape), random_tensor<Complex>(random, shape),
          random_tensor<Complex>(random, shape)};
}

inline ProductGradientCase random_product_gradient(Random& random) {
  const Shape batch = random_batch(random, 7, 24);
  ProductGradientCase test_case =
      product_gradient_case(random, extended(batch, {random_extent(random, 900)}));
  test_case.in_place = coin(random);
  scatter(random, test_case.placements);
  return test_case;
}

/// Calls `visit` with one random case of each operator and type.
void for_each_random_case(Random& random, const auto& visit) {
  visit(random_softmax<float>(random));
  visit(random_softmax<float16>(random));
  visit(random_softmax<bfloat16>(random));
  visit(random_gradient<float>(random));
  visit(random_gradient<float16>(random));
  visit(random_gradient<bfloat16>(random));
  visit(random_product(random));
  visit(random_product_gradient(random));
}

}  // namespace cannpp::test
