// Buffers, views, copies, fills and the pool.

#include "suite.hpp"

#include <array>
#include <cstdint>

namespace cannpp::test {

TEMPLATE_LIST_TEST_CASE("views have shapes, strides and checked bounds", "[memory]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  DeviceBuffer<float, B> buffer{rig.device, 100};

  const auto view = buffer.view({std::size_t{2}, 3, std::int64_t{4}}, 76);
  CHECK(view.shape() == Shape{2, 3, 4});
  CHECK(view.strides() == Shape{12, 4, 1});
  CHECK(view.data() == buffer.data() + 76);
  CHECK(view.device() == rig.device);
  CHECK(buffer.view(std::vector<unsigned>{10, 10}).size() == 100);
  CHECK(buffer.view({1, 1, 1, 1, 1, 1, 1, 100}).rank() == 8);
  CHECK(buffer.view({0, 5}, 100).empty());
  CHECK(buffer.strided_view({10, 4}, {10, 1}, 6).strides() == Shape{10, 1});

  const auto refusal = [&](const Shape& shape, std::size_t offset = 0) {
    return message_of([&] { std::ignore = buffer.view(shape, offset); });
  };
  CHECK_THAT(refusal({2, 3, 4}, 77),
             ContainsSubstring("[2,3,4] at offset 77") && ContainsSubstring("has 100"));
  CHECK_THAT(refusal({1}, SIZE_MAX), ContainsSubstring("offset"));
  CHECK_THAT(refusal({-1, -4}), ContainsSubstring("negative"));
  CHECK_THAT(refusal({1LL << 32, 1LL << 32}), ContainsSubstring("overflows"));
  CHECK_THAT(refusal({SIZE_MAX}), ContainsSubstring("overflows"));
  CHECK_THAT(message_of([&] { std::ignore = buffer.strided_view({1LL << 62}, {0}); }),
             ContainsSubstring("overflows"));
  CHECK_THAT(message_of([&] { std::ignore = buffer.view(std::vector(9, 1)); }), ContainsSubstring("8 axes"));
  CHECK_THROWS_AS(buffer.strided_view({10, 4}, {10, 1}, 7), Error);
  CHECK_THROWS_AS(buffer.strided_view({2, 2}, {-2, 1}, 7), Error);
  CHECK_THROWS_AS(buffer.strided_view({2, 2}, {1}), Error);
  CHECK_THROWS_AS((HostBuffer<float, B>{rig.device, 8}.slice(4, 5)), Error);
  CHECK_THROWS_AS((TensorView<float, B>::borrow(rig.device, nullptr, {1})), Error);
  CHECK_THROWS_AS((TensorView<float, B>::borrow(rig.device, buffer.data(), {1LL << 62})), Error);
}

TEMPLATE_LIST_TEST_CASE("copies go between all kinds of memory, at any offset", "[memory]", Backends) {
  using B = TestType;
  const std::size_t count = GENERATE(0U, 1U, 13U, 1000U, 100'003U);
  const std::size_t offset = GENERATE(0U, 1U, 7U);
  const Rig<B> rig;
  std::vector<std::uint16_t> source(count);
  count_up(source, std::uint16_t{1});
  auto first = rig.upload(std::vector<std::uint16_t>(count + 16, 0));
  auto second = rig.upload(std::vector<std::uint16_t>(count + 16, 0));
  HostBuffer<std::uint16_t, B> pinned{rig.device, count + 16};
  HostBuffer<std::uint16_t, B> more_pinned{rig.device, count};
  std::vector<std::uint16_t> result(count);

  rig.stream.copy(source, first.view({count}, offset));
  rig.stream.copy_async(first.view({count}, offset), pinned.slice(2 * offset, count));
  rig.stream.copy_async(pinned.slice(2 * offset, count), more_pinned);
  rig.stream.copy_async(more_pinned, first.view({count}, 3));
  rig.stream.copy_async(first.view({count}, 3), second.view({count}, offset));
  rig.stream.copy(second.view({count}, offset), std::span{result});
  CHECK(result == source);
  CHECK(rig.holds_only(second.view({offset}), 0));
  CHECK(rig.holds_only(second.view({16 - offset}, offset + count), 0));

  std::vector<std::uint16_t> on_host(count);
  rig.stream.copy(more_pinned, on_host);
  CHECK(on_host == source);
}

TEMPLATE_LIST_TEST_CASE("fill writes elements of any size, and nothing more", "[memory]", Backends) {
  using B = TestType;
  const std::size_t count = GENERATE(0U, 1U, 31U, 70'001U);
  const Rig<B> rig;
  const auto check = [&]<class T>(T value) {
    auto buffer = rig.upload(std::vector<T>(count + 4, T{}));
    rig.stream.fill(buffer.view({count}, 3), value);
    std::vector<T> expected(count + 4, T{});
    std::fill_n(expected.begin() + 3, count, value);
    CHECK(same_bits(rig.download(buffer), expected));

    HostBuffer<T, B> pinned{rig.device, count};
    rig.stream.fill(pinned, value);
    rig.stream.synchronize();
    CHECK(same_bits(std::vector<T>(pinned.begin(), pinned.end()), std::vector<T>(count, value)));
  };
  check(std::byte{7});
  check(float16{1.5F});
  check(-0.0F);
  check(std::int32_t{-1});
  check(Complex{1, 2});
  check(std::complex<double>{3, 4});
  check(std::array<std::uint8_t, 3>{1, 2, 3});
}

TEMPLATE_LIST_TEST_CASE("a mistaken copy or fill writes nothing", "[memory]", Backends) {
  const Rig<TestType> rig;
  auto buffer = rig.upload({1, 2, 3, 4, 5, 6});
  const auto columns = buffer.strided_view({2, 2}, {3, 1});
  CHECK_THAT(message_of([&] { rig.stream.copy(std::vector<float>(5), buffer); }),
             ContainsSubstring("src has 5 elements, but dst has 6"));
  CHECK_THAT(message_of([&] { rig.stream.copy_async(buffer.view({4}), buffer.view({4}, 2)); }),
             ContainsSubstring("overlaps"));
  CHECK_THAT(message_of([&] { rig.stream.copy(std::vector<float>(4), columns); }),
             ContainsSubstring("contiguous"));
  CHECK_THAT(message_of([&] { rig.stream.fill(columns, 0); }), ContainsSubstring("contiguous"));
  rig.stream.copy_async(buffer, buffer);
  CHECK(rig.download(buffer) == std::vector<float>{1, 2, 3, 4, 5, 6});
}

TEMPLATE_LIST_TEST_CASE("the pool counts, reuses and trims", "[memory]", Backends) {
  using B = TestType;
  constexpr std::size_t size = 1 << 20;
  const Rig<B> rig;
  std::optional<DeviceBuffer<std::byte, B>> buffer{std::in_place, rig.device, size};
  CHECK(reinterpret_cast<std::uintptr_t>(buffer->native()) % allocation_alignment == 0);
  CHECK(rig.device.memory_stats().bytes_in_use == size);

  const Gate gate{rig.stream};
  rig.stream.fill(*buffer, std::byte{});
  buffer.reset();
  CHECK(rig.device.memory_stats().bytes_pending == size);
  CHECK(rig.device.trim_memory() == 0);

  gate.open();
  rig.stream.synchronize();
  CHECK(rig.device.memory_stats().bytes_cached == size);
  buffer.emplace(rig.device, size - 100);
  CHECK(rig.device.memory_stats().native_allocations == 1);

  buffer.reset();
  CHECK(rig.device.trim_memory() == size);
  CHECK(rig.device.memory_stats().bytes_reserved() == 0);
}

TEMPLATE_LIST_TEST_CASE("a pool miss finds finished work without a synchronise", "[memory]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  rig.stream.fill(DeviceBuffer<std::byte, B>{rig.device, 1 << 20}, std::byte{});
  const Gate gate{rig.stream};
  gate.wait_until_reached();
  const DeviceBuffer<std::byte, B> again{rig.device, 1 << 20};
  CHECK(rig.device.memory_stats().native_allocations == 1);
}

TEMPLATE_LIST_TEST_CASE("finished work is found even if its stream now waits for another", "[memory]",
                        Backends) {
  using B = TestType;
  const Rig<B> rig;
  const Stream<B> gated{rig.device};
  const Event<B> event{rig.device};
  const Gate gate{gated};
  gated.record(event);
  rig.stream.fill(DeviceBuffer<std::byte, B>{rig.device, 1 << 20}, std::byte{});
  rig.stream.wait(event);
  while (rig.device.trim_memory() == 0) std::this_thread::yield();
  CHECK_FALSE(event.ready());
}

TEMPLATE_LIST_TEST_CASE("a pool gets its memory back from a peer's stream", "[memory]", Backends) {
  using B = TestType;
  constexpr std::size_t count = 1 << 18;
  const Rig<B> rig;
  const Rig<B> peer{open_device<B>(1)};
  auto near = rig.filled(count, 1);
  peer.device.set_memory_limit(count * sizeof(float));
  {
    const Gate gate{rig.stream};
    rig.stream.copy_async(DeviceBuffer<float, B>{peer.device, count}, near);
  }
  CHECK_NOTHROW(DeviceBuffer<float, B>{peer.device, count});
}

TEMPLATE_LIST_TEST_CASE("pooled workspaces do not pile up", "[memory]", Backends) {
  using B = TestType;
  const Rig<B> rig;
  KnownGradient<B> gradient{rig};
  const auto launch = [&] { run<FusedSoftmaxGrad<float>>(rig.stream, gradient.args()); };
  launch();
  rig.stream.synchronize();
  const MemoryStats after_one = rig.device.memory_stats();

  for (int call = 0; call < 200; ++call) {
    launch();
    rig.stream.synchronize();
  }
  CHECK(rig.device.memory_stats().bytes_in_use == after_one.bytes_in_use);
  {
    const Gate gate{rig.stream};
    for (int call = 0; call < 50; ++call) launch();
  }
  CHECK(rig.device.memory_stats().bytes_reserved() == after_one.bytes_reserved());
  CHECK(rig.device.memory_stats().native_allocations == after_one.native_allocations);
}

TEMPLATE_LIST_TEST_CASE("running out of memory leaves the device usable", "[memory]", Backends) {
  using B = TestType;
  using Bytes = DeviceBuffer<std::byte, B>;
  constexpr std::size_t size = 1 << 20;
  const Rig<B> rig;
  CHECK_THAT(message_of<OutOfMemory>([&] { const Bytes huge{rig.device, 1ULL << 60}; }),
             ContainsSubstring("1152921504606846976 bytes"));
  CHECK_THROWS_AS((DeviceBuffer<float, B>{rig.device, SIZE_MAX / 4 + 2}), OutOfMemory);
  CHECK_THROWS_AS((HostBuffer<float, B>{rig.device, 1ULL << 58}), OutOfMemory);

  const int negative = -3;
  CHECK_THAT(message_of([&] { const Bytes none{rig.device, negative}; }),
             ContainsSubstring("the count is -3"));

  rig.device.set_memory_limit(2 * size);
  SECTION("the pool empties its cache first") {
    std::ignore = Bytes{rig.device, size};
    CHECK_NOTHROW(Bytes{rig.device, 2 * size});
  }
  SECTION("the pool waits for blocks that queued work still uses") {
    const Gate gate{rig.stream};
    rig.stream.fill(Bytes{rig.device, 2 * size}, std::byte{});
    CHECK_NOTHROW(on_threads(2, [&](std::size_t thread) {
      if (thread == 0) std::ignore = Bytes{rig.device, size};
      if (thread == 1) gate.open();
    }));
  }
  SECTION("memory in use stays") {
    const auto kept = rig.filled(size / 2, 1);
    {
      const Gate gate{rig.stream};  // It holds no memory, so the pool does not wait for it.
      CHECK_THROWS_AS((Bytes{rig.device, 1}), OutOfMemory);
    }
    CHECK(rig.holds_only(kept, 1));
  }
  CHECK(rig.holds_only(rig.filled(16, 2), 2));
}

TEMPLATE_LIST_TEST_CASE("each buffer goes back to its own device", "[memory]", Backends) {
  using B = TestType;
  const std::array devices{open_device<B>(0), open_device<B>(1)};
  const auto fill_vector = [&] {
    std::vector<DeviceBuffer<float, B>> buffers;
    buffers.reserve(6);
    for (std::size_t index = 0; index < 6; ++index) {
      buffers.emplace_back(devices[index % 2], index < 5 ? 1024 : std::size_t{1} << 58);
    }
  };
  CHECK_THROWS_AS(fill_vector(), OutOfMemory);
  CHECK(devices[0].trim_memory() == std::size_t{3} * 4096);
  CHECK(devices[1].trim_memory() == std::size_t{2} * 4096);
}

TEMPLATE_LIST_TEST_CASE("devices do not mix, except in a peer copy", "[memory]", Backends) {
  using B = TestType;
  using Op = FusedBiasSoftmax<float>;
  const Rig<B> rig;
  const Rig<B> peer{open_device<B>(1)};
  CHECK(rig.device != peer.device);
  auto near = rig.filled(64, 1);
  auto far = peer.filled(64, 2);
  const Event<B> far_event{peer.device};
  const auto executor = get_workspace_size<Op>(rig.stream, {.x = near, .y = near}).executor;

  const auto names_both = Catch::Matchers::Matches(".*device [01], but the stream is on device [01].*");
  CHECK_THAT(message_of([&] { rig.stream.fill(far, 0); }), names_both);
  CHECK_THAT(message_of([&] { rig.stream.copy(std::vector<float>(64), far); }), names_both);
  CHECK_THAT(message_of([&] { run<Op>(rig.stream, {.x = near, .bias1 = far, .y = near}); }), names_both);
  CHECK_THAT(message_of([&] { executor.execute(peer.stream); }), names_both);
  CHECK_THAT(message_of([&] { rig.stream.record(far_event); }), names_both);
  CHECK_THAT(message_of([&] { rig.stream.wait(far_event); }), names_both);
  CHECK_THAT(message_of([&] { rig.stream.submit_native({far}, {}, [](auto) {}); }), names_both);

  const Gate gate{rig.stream};
  rig.stream.copy_async(far, near);
  far = DeviceBuffer<float, B>{peer.device, 0};
  const auto meanwhile = peer.filled(64, 3);
  gate.open();
  CHECK(rig.holds_only(near, 2));
  CHECK_THROWS_AS(Device<B>{Device<B>::count()}, Error);
  CHECK_THROWS_AS(Device<B>{-1}, Error);
}

}  // namespace cannpp::test
