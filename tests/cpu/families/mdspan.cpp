// Views from std::mdspan. Nothing here depends on the backend.

#include "conformance/suite.hpp"

#include <cannpp/mdspan.hpp>

#include <mdspan>

namespace cannpp::test::mdspans {
namespace {

using Matrix = std::dextents<int, 2>;

struct Negated : std::default_accessor<float> {
  using reference = float;
};

struct EveryOther : std::default_accessor<float> {
  static float& access(float* data, std::size_t index) { return data[2 * index]; }
  static float* offset(float* data, std::size_t index) { return data + 2 * index; }
};

/// Row-major, from the third element on.
template <bool strided>
struct Shifted {
  template <class Extents>
  struct mapping : std::layout_right::mapping<Extents> {  // NOLINT(readability-identifier-naming)
    using Base = std::layout_right::mapping<Extents>;
    using layout_type = Shifted;
    mapping(const Extents& extents) : Base{extents} {}
    int operator()(int row, int column) const { return Base::operator()(row, column) + 2; }
    int required_span_size() const { return Base::required_span_size() + 2; }
    static bool is_strided() { return strided; }
  };
};

static_assert(!PlainMdspan<std::mdspan<float, Matrix, std::layout_right, Negated>>);
static_assert(!PlainMdspan<std::mdspan<float, std::dextents<int, 9>>> && !PlainMdspan<std::span<float>>);

}  // namespace

TEST_CASE("a view from an mdspan has the same element at every index", "[mdspan]") {
  const Rig<Cpu> rig;
  std::array<float, 48> memory{};
  const auto same = [&](const auto& span) {
    const auto view = from_mdspan(rig.device, span);
    bool all = view.shape() == Shape{span.extent(0), span.extent(1)};
    for (int row = 0; std::cmp_less(row, span.extent(0)); ++row) {
      for (int column = 0; std::cmp_less(column, span.extent(1)); ++column)
        all = all && view.select(0, row).select(0, column).data() == &span[row, column];
    }
    return all;
  };
  CHECK(same(std::mdspan<const float, Matrix>{memory.data(), 6, 8}));
  CHECK(same(std::mdspan<float, Matrix, std::layout_left>{memory.data(), 6, 8}));
  CHECK(same(std::mdspan{&memory[13], std::layout_stride::mapping{Matrix{2, 3}, std::array{24, 1}}}));
  CHECK(same(std::mdspan<float, Matrix, Shifted<true>>{memory.data(), 3, 4}));
  CHECK(same(std::mdspan<float, Matrix>{nullptr, 0, 8}));
  CHECK(from_mdspan(rig.device, std::mdspan<float, std::extents<int>>{memory.data()}).size() == 1);

  CHECK_THAT(message_of([&] { same(std::mdspan<float, Matrix, Shifted<false>>{memory.data(), 3, 4}); }),
             ContainsSubstring("from_mdspan: the layout has no strides"));
  CHECK_THAT(message_of([&] {
               same(std::mdspan<float, Matrix, std::layout_right, EveryOther>{memory.data(), 3, 4});
             }),
             ContainsSubstring("a stride of its own"));
}

TEST_CASE("queued work keeps an mdspan's owner", "[mdspan]") {
  const Rig<Cpu> rig;
  auto values = std::make_shared<std::vector<float>>(6);
  const std::weak_ptr watch = values;
  {
    const Gate gate{rig.stream};
    const std::mdspan matrix{values->data(), 2, 3};
    rig.stream.fill(from_mdspan(rig.device, matrix, values), 1);
    values.reset();
    CHECK(!watch.expired());
  }
  rig.stream.synchronize();
  CHECK(watch.expired());
}

}  // namespace cannpp::test::mdspans
