#include <cannpp/core/layout.hpp>
#include <cannpp/core/overlap.hpp>

#include <fmt/ranges.h>
#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <set>
#include <vector>

namespace cannpp::test {
namespace {

Layout random_layout(std::mt19937& random) {
  Shape shape;
  Shape strides;
  for (auto axes = random() % 3 + 1; axes > 0; --axes) {
    shape.push_back(static_cast<std::int64_t>(random() % 4));
    strides.push_back(static_cast<std::int64_t>(random() % 13));
  }
  return random() % 4 == 0 ? Layout{shape} : Layout{shape, strides};
}

std::vector<std::int64_t> every_offset(const Layout& layout, std::int64_t start) {
  std::vector<std::int64_t> offsets{start};
  for (std::size_t axis = 0; axis < layout.shape().size(); ++axis) {
    for (const std::int64_t offset : std::exchange(offsets, {})) {
      for (std::int64_t index = 0; index < layout.shape()[axis]; ++index) {
        offsets.push_back(offset + index * layout.strides()[axis]);
      }
    }
  }
  return offsets;
}

}  // namespace

TEST_CASE("overlap is never missed, and is exact for contiguous tensors", "[overlap]") {
  std::mt19937 random{1};
  const std::array<float, 32> memory{};
  for (int round = 0; round < 50'000; ++round) {
    const std::array layouts{random_layout(random), random_layout(random)};
    const std::array starts{random() % memory.size(), random() % memory.size()};
    const auto first = every_offset(layouts[0], static_cast<std::int64_t>(starts[0]));
    const auto second = every_offset(layouts[1], static_cast<std::int64_t>(starts[1]));
    const bool meet = std::ranges::find_first_of(first, second) != first.end();
    const bool suspected = detail::may_overlap({&memory[starts[0]], layouts[0], sizeof(float)},
                                               {&memory[starts[1]], layouts[1], sizeof(float)});
    CAPTURE(round);
    if (meet || (layouts[0].contiguous() && layouts[1].contiguous())) REQUIRE(suspected == meet);
    if (std::set(first.begin(), first.end()).size() < first.size())
      REQUIRE(detail::may_overlap_itself(layouts[0]));
  }
}

TEST_CASE("a shape prints alike beside fmt's formatter of ranges", "[shape]") {
  CHECK(fmt::format("{}", Shape{2, 3}) == "[2,3]");
}

}  // namespace cannpp::test
