// Existing host memory, pinned for a scope.

#include "conformance/ending_in_callback.hpp"
#include "conformance/suite.hpp"
#include BACKEND_HEADER(graph)
#include BACKEND_HEADER(pinning)

namespace cannpp::test::pinning {
namespace {

using Floats = std::vector<float>;
using Tested = std::tuple_element_t<0, Backends>;

static_assert(PinnableRange<Floats&, Tested> && PinnableRange<std::span<const float>, Tested>);
static_assert(!PinnableRange<Floats, Tested> && !PinnableRange<HostBuffer<float, Tested>&, Tested>);
static_assert(!std::constructible_from<PinScope<float, Tested>, Device<Tested>, const Floats&>);
static_assert(!WritableMemory<PinScope<const float, Tested>&>);

Floats counting(std::size_t count) {
  Floats values(count);
  count_up(values, 0.0F);
  return values;
}

}  // namespace

TEMPLATE_LIST_TEST_CASE("pinned neighbours copy and fill without waiting", "[pinning]", Backends) {
  const Rig<TestType> rig;
  constexpr std::size_t page = 1024;
  const std::size_t start = GENERATE_COPY(as<std::size_t>{}, 0, 1, page - 2);
  const std::size_t count = GENERATE_COPY(as<std::size_t>{}, 0, 3, page, 2 * page + 5);
  CAPTURE(start, count);
  Floats heap = counting(12 * page);
  const std::size_t to_page = (0 - reinterpret_cast<std::uintptr_t>(heap.data())) / sizeof(float) % page;
  const auto part = [&](std::size_t index) {
    return std::span{heap}.subspan(to_page + start + index * count, count);
  };
  Floats expected = heap;
  const auto outcome = std::span{expected}.subspan(to_page + start);
  std::ranges::copy(part(0), outcome.subspan(count).begin());
  std::ranges::fill(outcome.subspan(2 * count, count), 0.0F);
  std::ranges::copy(part(0).last(count / 2), outcome.subspan(2 * count).begin());

  DeviceBuffer<float, TestType> buffer{rig.device, count};
  {
    const PinScope target{rig.device, part(1)};
    const PinScope other{rig.device, part(2)};
    const PinScope<const float, TestType> source{rig.device, part(0)};
    const Gate gate{rig.stream};  // A copy that took the memory for pageable would wait here for ever.
    rig.stream.copy_async(source, buffer);
    rig.stream.copy_async(buffer, target);
    rig.stream.fill(other, 0);
    rig.stream.copy_async(target.slice(count - count / 2, count / 2), other.slice(0, count / 2));
  }
  CHECK(heap == expected);
}

TEMPLATE_LIST_TEST_CASE("the end of a PinScope waits for its copies", "[pinning]", Backends) {
  const Rig<TestType> rig;
  const bool borrowed = GENERATE(false, true);
  const auto source = rig.upload(counting(5000));
  Floats host(source.size());
  auto scope = std::make_unique<PinScope<float, TestType>>(rig.device, host);
  const auto slice = scope->slice(0, host.size());

  const Gate gate{rig.stream};
  if (borrowed) {
    Stream<TestType>::borrow(rig.device, rig.stream.native()).copy_async(source, slice);
  } else {
    rig.stream.copy_async(source, slice);
  }
  Floats seen;
  on_threads(2, [&](std::size_t thread) {
    if (thread == 0) {
      scope.reset();
      seen = host;
      host = Floats{};
    } else {
      while (!detail::Internals::of(detail::Internals::whole(slice))->loan->ended())
        std::this_thread::yield();
      gate.open();
    }
  });
  CHECK(seen == counting(5000));
  CHECK_THAT(message_of([&] { rig.stream.copy_async(source, slice); }),
             ContainsSubstring("dst is part of a PinScope that has ended"));
}

TEMPLATE_LIST_TEST_CASE("a host function that ends a PinScope does not hang", "[pinning]", Backends) {
  using B = TestType;
  Floats host(8);
  check_refused_in_callback<B>("~PinScope", [&](const Device<B>& device, const Stream<B>& stream) {
    auto scope = std::make_unique<PinScope<float, B>>(device, host);
    {
      const Gate gate{stream};
      stream.launch_host([&] { scope.reset(); });
      stream.fill(*scope, 0.5F);
    }
    stream.synchronize();
  });
  CHECK(host == Floats(8, 0.5F));
}

TEMPLATE_LIST_TEST_CASE("a PinScope stays out of a capture, and may end during one", "[pinning]", Backends) {
  const Rig<TestType> rig;
  const auto source = rig.upload(counting(50'000));
  Floats host(source.size());
  auto scope = std::make_unique<PinScope<float, TestType>>(rig.device, host);
  rig.stream.copy_async(source, *scope);
  const Capture capture{rig.stream};
  CHECK_THAT(message_of([&] { rig.stream.copy_async(source, *scope); }),
             ContainsSubstring("pinned only for a scope"));
  scope.reset();
  CHECK(host == counting(host.size()));
}

TEMPLATE_LIST_TEST_CASE("memory is pinned by one scope at a time", "[pinning]", Backends) {
  const Rig<TestType> rig;
  Floats host(3000);
  {
    const PinScope first{rig.device, std::span{host}.subspan(10, 2000)};
    for (const auto clash : {std::span{host}, std::span{host}.first(11), std::span{host}.last(991)}) {
      CHECK_THAT(message_of([&] { const PinScope second{rig.device, clash}; }),
                 ContainsSubstring("overlap the 8000 at") && ContainsSubstring("pinning.cpp:"));
    }
    CHECK_THAT(message_of([&] { std::ignore = first.slice(1, 2000); }), ContainsSubstring("PinScope::slice"));
  }
  // Threads keep pinning ranges that share pages.
  on_threads(4, [&](std::size_t thread) {
    const Stream stream{rig.device};
    for (int round = 1; round <= 20; ++round) {
      const PinScope scope{rig.device, std::span{host}.subspan(thread * 750, 750)};
      stream.fill(scope, static_cast<float>(round));
    }
  });
  CHECK(host == Floats(3000, 20));
}

}  // namespace cannpp::test::pinning
