// Slices and rearrangements of views, and operators on them. Random strides are in properties.cpp.

#include "conformance/suite.hpp"

namespace cannpp::test::views {
namespace {

using Floats = std::vector<float>;

Floats counting(std::size_t count) {
  Floats values(count);
  count_up(values, 0.0F);
  return values;
}

/// Where each of a view's elements lies, in row-major order.
template <Backend B>
std::vector<const float*> addresses(const TensorView<float, B>& view) {
  std::vector<const float*> all;
  all.reserve(view.size());
  for (std::size_t index = 0; index < view.size(); ++index)
    all.push_back(view.data() + offset_of(view.layout(), index));
  return all;
}

/// Whether any strides lead to these addresses. The first step along each axis says what they would be.
bool has_strides(const std::vector<const float*>& wanted, const Shape& shape) {
  Shape strides = Layout{shape}.strides();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = shape[axis] > 1 ? wanted[static_cast<std::size_t>(strides[axis])] - wanted[0] : 0;
  }
  const Layout layout{shape, strides};
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    if (wanted[0] + offset_of(layout, index) != wanted[index]) return false;
  }
  return true;
}

Shape random_factors(Random& random, std::size_t size) {
  Shape shape;
  for (std::size_t tries = 0; tries < 6; ++tries) {
    const std::size_t extent = pick(random, 1, 6);
    if (size % extent != 0) continue;
    shape.push_back(static_cast<std::int64_t>(extent));
    size /= extent;
  }
  return extended(shape, {size});
}

template <Backend B>
TensorView<float, B> random_box(Random& random, TensorView<float, B> view) {
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    const auto extent = static_cast<std::size_t>(view.shape()[axis]);
    const std::size_t first = coin(random) ? 0 : pick(random, 0, extent - 1);
    view = view.slice(axis, first, coin(random) ? extent - first : pick(random, 1, extent - first));
  }
  return view;
}

}  // namespace

TEMPLATE_LIST_TEST_CASE("a part of a view has the right elements, and keeps them", "[views]", Backends) {
  const Rig<TestType> rig;
  const auto whole = rig.upload(counting(24)).view({2, 3, 4});
  CHECK(rig.download(whole.select(0, 1).slice(0, 1, 1).reshape({2, 2})) == Floats{16, 17, 18, 19});
  CHECK(rig.download(whole.select(-1, 3).select(1, 2U).select(0, std::size_t{1})) == Floats{23});

  const auto turned = whole.slice(-1, 1, 2, 2).transpose(0, -1);
  CHECK((turned.shape() == Shape{2, 3, 2} && turned.strides() == Shape{2, 4, 12}));
  CHECK(turned.data() == whole.data() + 1);
  CHECK(whole.slice(1, 3, 0).reshape({0, 7}).empty());

  const TensorView<const float, TestType> constant = whole;
  CHECK(!constant.slice(0, 0, 1).writable());

  const auto row = rig.upload(counting(24)).view({6, 4}).select(0, 5);
  const auto neighbour = rig.filled(24, -1);
  CHECK(rig.download(row) == Floats{20, 21, 22, 23});
}

TEMPLATE_LIST_TEST_CASE("a part that does not exist is refused", "[views]", Backends) {
  const Rig<TestType> rig;
  auto whole = rig.filled(24, 0).view({2, 3, 4});
  const AnyView<TestType> any = whole;
  const std::vector<std::pair<std::string, std::function<AnyView<TestType>()>>> mistakes{
      {"slice: shape [2,3,4] has no axis 3", [&] { return whole.slice(3, 0, 1); }},
      {"has no axis -4", [&] { return whole.transpose(0, -4); }},
      {"has no axis 9223372036854775807", [&] { return whole.select(SIZE_MAX, 0); }},
      {"3 positions from 1 in steps of 1 do not fit axis 1", [&] { return whole.slice(1, 1, 3); }},
      {"3 positions from 0 in steps of 2", [&] { return whole.slice(2, 0, 3, 2); }},
      {"2 positions from 0 in steps of 9", [&] { return whole.slice(0, 0, 2, SIZE_MAX); }},
      {"0 positions from 3", [&] { return whole.slice(0, 3, 0); }},
      {"1 positions from -1", [&] { return whole.slice(0, -1, 1); }},
      {"-1 positions", [&] { return whole.slice(0, 1, -1); }},
      {"the step is 0", [&] { return whole.slice(0, 0, 1, 0); }},
      {"axis 1 of shape [2,3,4] has no position 3", [&] { return whole.select(1, 3); }},
      {"shape [5,5] has 25 elements, but shape [2,3,4] has 24", [&] { return whole.reshape({5, 5}); }},
      {"cannot become shape [18] without a copy", [&] { return whole.slice(2, 0, 3).reshape({18}); }},
      {"the elements are float32, not int32", [&] { return any.template as<std::int32_t>(); }},
      {"read-only", [&] { return any.read_only().template as<float>(); }},
  };
  for (const auto& [text, mistake] : mistakes)
    CHECK_THAT(message_of(mistake), ContainsSubstring(text) && ContainsSubstring("views.cpp:"));
  CHECK(any.read_only().template as<const float>().data() == whole.data());

  const auto taken = std::move(whole);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_THAT(message_of([&] { std::ignore = whole.select(0, 0); }), ContainsSubstring("moved from"));
}

TEMPLATE_LIST_TEST_CASE("random parts reshape and overlap exactly when they should", "[views]", Backends) {
  const Rig<TestType> rig;
  const auto whole = rig.filled(144, 0).view({3, 4, 2, 6});
  Random random{3};
  for (int round = 0; round < 500; ++round) {
    const auto box = random_box(random, whole);
    const auto other = random_box(random, whole);
    const auto elements = addresses(box);
    const Shape shape = random_factors(random, box.size());
    CAPTURE(round);
    if (has_strides(elements, shape)) {
      REQUIRE(addresses(box.reshape(shape)) == elements);
    } else {
      REQUIRE_THROWS_AS(box.reshape(shape), Error);
    }
    const bool meet = std::ranges::find_first_of(elements, addresses(other)) != elements.end();
    REQUIRE(detail::may_overlap(box.footprint(), other.footprint()) == meet);
  }
}

TEMPLATE_LIST_TEST_CASE("operators take heads of a packed tensor and padded rows", "[views]", Backends) {
  const OperatorRig<TestType> rig;
  // Each of 2 tokens has 3 heads, and each head has probs[2], grad_output[1], out[2] and padding.
  Floats before;
  Floats after;
  for (const float g : counting(6)) {
    before.insert(before.end(), {0.25F, 0.75F, g, 9, 9, 7});
    after.insert(after.end(), {0.25F, 0.75F, g, -0.375F * g, 0.375F * g, 7});
  }
  auto packed = rig.upload(before);
  const auto heads = packed.view({2, 18}).reshape({2, 3, 6}).transpose(0, 1);
  const auto shared_values = rig.upload({1, 3}).strided_view({3, 2, 1}, {0, 1, 1});
  run<FusedSoftmaxGrad<float>>(
      rig.stream, {heads.slice(2, 0, 2), heads.slice(2, 2, 1), shared_values, heads.slice(2, 3, 2)});
  CHECK(rig.download(packed) == after);

  // Rows of two real parts, two imaginary ones and padding, times i in place.
  auto rows = rig.upload(counting(10)).view({2, 5});
  const auto re = rows.slice(1, 0, 2);
  const auto im = rows.slice(1, 2, 2);
  run<ComplexMul<float>>(rig.stream,
                         {re, im, rig.filled(1, 0).view({1}), rig.filled(1, 1).view({1}), re, im});
  CHECK(rig.download(rows) == Floats{-2, -3, 0, 1, 4, -7, -8, 5, 6, 9});
}

}  // namespace cannpp::test::views
