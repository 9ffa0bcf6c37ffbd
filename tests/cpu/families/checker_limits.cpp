// What the Checker keeps, and its byte sets against brute force.

#include "conformance/suite.hpp"
#include "support/happens_before.hpp"
#include "support/hazards.hpp"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <random>
#include <set>
#include <utility>

namespace cannpp::test::checker_limits {

namespace checker = cannpp::detail::checker;

TEST_CASE("byte sets are exact for any strides and element sizes", "[checker]") {
  std::mt19937 random;
  const auto below = [&](std::size_t limit) { return random() % limit; };
  const std::array<std::byte, 1024> memory{};
  const auto any_set = [&] {
    const Layout layout{{1 + below(3), 1 + below(3), 1 + below(3), 1 + below(4)},
                        {below(24), below(12), below(8), below(5)}};
    const cannpp::detail::Footprint tensor{&memory[below(16)], layout, 1 + below(4)};
    const checker::Range window{tensor.begin() + below(2) * below(40), tensor.end() - below(2) * below(40)};
    std::set<checker::Address> bytes;
    for (const std::size_t element : HappensBefore::elements_of(layout, 0)) {
      for (std::size_t byte = 0; byte < tensor.element_size; ++byte) {
        const checker::Address at = tensor.begin() + element * tensor.element_size + byte;
        if (window.contains({at, at + 1})) bytes.insert(at - 100);
      }
    }
    return std::pair{checker::ByteSet{tensor}.moved(window, window.begin - 100), bytes};
  };

  int apart = 0;
  for (int round = 0; round < 5000; ++round) {
    const auto [a, in_a] = any_set();
    const auto [b, in_b] = any_set();
    std::set<checker::Address> listed;
    for (auto run = a.run_from(0); !run.empty(); run = a.run_from(run.end)) {
      for (checker::Address at = run.begin; at < run.end; ++at) listed.insert(at);
    }
    const auto shared = std::ranges::find_first_of(in_a, in_b);
    const checker::Range overlap = first_overlap(a, b);
    apart += overlap.empty() ? 1 : 0;
    if (listed != in_a ||
        (shared == in_a.end() ? !overlap.empty() : overlap.empty() || overlap.begin != *shared)) {
      FAIL("round " << round);
    }
  }
  CHECK((apart > 500 && apart < 4500));
}

TEST_CASE("the Checker stays exact among very many slices", "[checker]") {
  const CheckedRig<Cpu> rig;
  constexpr std::size_t width = 600;
  auto matrix = rig.zeros(3 * width);
  const auto column = [&](std::size_t index) { return matrix.strided_view({3}, {width}, index); };
  for (std::size_t index = 0; index < width; ++index)
    declare_write(index % 2 == 0 ? rig.a : rig.b, column(index));
  declare_read(rig.a, matrix.view({1}, width));
  expect_hazard({"race on bytes [2404, 2408)", "shape [3] with strides [600]"},
                [&] { declare_read(rig.a, matrix.view({2}, width)); });

  order(rig.b, rig.a);
  declare_read(rig.a, matrix);
  expect_hazard({"race on bytes [4, 8)", "bytes [0, 7200)"}, [&] { declare_write(rig.b, column(1)); });
}

TEST_CASE("the Checker's memory does not grow over a million launches", "[checker]") {
  const auto heap = [] { return ::mallinfo2().uordblks + ::mallinfo2().hblkhd; };
  const std::size_t at_start = heap();
  constexpr std::size_t rounds = 200'000;
  CheckedRig<Cpu> rig;
  auto long_buffer = rig.zeros(rounds);
  if (heap() < at_start + long_buffer.size_bytes()) SKIP("a sanitizer has replaced the heap");

  // Five launches a round, and the host never waits.
  const Stream sliding{rig.device};
  const Event event{rig.device};
  std::size_t warm = 0;
  for (std::size_t round = 0; round < rounds; ++round) {
    if (round == rounds / 100) warm = heap();
    const Stream<Cpu>& stream = round % 2 == 0 ? rig.a : rig.b;
    DeviceBuffer<float, Cpu> temporary{rig.device, 4};
    stream.wait(event);
    stream.fill(temporary, 1);
    stream.copy_async(temporary, rig.x.view({4}, round % 60));
    declare_read(stream, rig.x.strided_view({4}, {8}, round % 32));
    declare_read(stream, rig.x);
    stream.record(event);
    sliding.fill(long_buffer.view({1}, round), 1);
  }
  CHECK(heap() < warm + 256 * 1024);
  expect_hazard({"race on bytes [400, 404)", "in several calls"},
                [&] { declare_read(rig.a, long_buffer.view({1}, 100)); });
}

}  // namespace cannpp::test::checker_limits
