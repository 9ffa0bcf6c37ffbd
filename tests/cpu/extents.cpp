// Tensors at the edges of memory, and larger than caches and 32-bit indices.

#include "backends.hpp"
#include "support/random_cases.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <numeric>
#include <set>

namespace cannpp::test {
namespace {

/// Address space in which any access faults, until a part is opened.
class Reservation {
 public:
  explicit Reservation(std::size_t bytes)
      : bytes_{bytes},
        start_{::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)} {
    REQUIRE(start_ != MAP_FAILED);
  }

  Reservation(const Reservation&) = delete;
  ~Reservation() { ::munmap(start_, bytes_); }

  template <class T>
  std::span<T> open(std::size_t offset, std::size_t bytes) const {
    void* const part = static_cast<std::byte*>(start_) + offset;
    REQUIRE(::mprotect(part, bytes, PROT_READ | PROT_WRITE) == 0);
    return {static_cast<T*>(part), bytes / sizeof(T)};
  }

 private:
  std::size_t bytes_;
  void* start_;
};

constexpr std::size_t island = 1 << 16;  // A whole number of pages everywhere.

}  // namespace

TEST_CASE("no kernel touches a byte before or after its tensors", "[extents]") {
  const OperatorRig<Cpu> rig;
  const bool at_end = GENERATE(false, true);
  const Reservation memory{9 * island};
  const auto tensor = [&]<class T>(T value, std::size_t slot, const Shape& shape) {
    const std::span<T> whole = memory.open<T>((2 * slot + 1) * island, island);
    const std::span<T> part = at_end ? whole.last(Layout{shape}.size()) : whole.first(Layout{shape}.size());
    std::ranges::fill(part, value);
    return TensorView<T, Cpu>::borrow(rig.device, part.data(), shape);
  };
  const auto softmax_pair = [&]<class T>(T one, std::size_t width) {
    const auto y = tensor(one, 3, {5, width});
    run<FusedBiasSoftmax<T>>(
        rig.stream, {tensor(one, 0, {5, width}), tensor(one, 1, {width}), tensor(one, 2, {5, 1}), y});
    CHECK(rig.holds_only(y, static_cast<T>(1 / static_cast<float>(width))));
    const std::size_t depth = width % 19 + 1;
    for (const std::size_t rows : {std::size_t{5}, width % 4 + 1}) {
      const auto out = tensor(one, 3, {rows, width});
      run<FusedSoftmaxGrad<T>>(rig.stream, {tensor(one, 0, {rows, width}), tensor(one, 1, {rows, depth}),
                                            tensor(one, 2, {width, depth}), out});
      CHECK(rig.holds_only(out, static_cast<T>(static_cast<float>(depth) * (1 - static_cast<float>(width)))));
    }
  };
  std::vector<std::size_t> widths(70);
  std::ranges::iota(widths, std::size_t{1});
  // By type and instruction set, softmax changes its code around 192, 256, 512, 1024 and 2048.
  widths.insert(widths.end(), {191, 192, 193, 255, 256, 257, 271, 321, 700, 1030, 2090});
  for (const std::size_t width : widths) {
    softmax_pair(1.0F, width);
    softmax_pair(float16{1}, width);
    softmax_pair(bfloat16{1}, width);

    const auto w = tensor(Complex{}, 2, {width});
    run<ComplexMul<Complex>>(rig.stream,
                             {tensor(Complex{1, 2}, 0, {width}), tensor(Complex{3, 4}, 1, {1}), w});
    CHECK(rig.holds_only(w, {-5, 10}));
    const auto plane = [&](std::size_t slot) { return tensor(1.0F, slot, {width}); };
    const std::array p{plane(0), plane(1), plane(2), plane(3)};
    run<ComplexMul<float>>(rig.stream, {p[0], p[1], p[2], p[3], p[0], p[1]});
    run<ComplexMulGrad<float>>(rig.stream, {p[0], p[1], p[2], p[3], p[2], p[3], p[0], p[1], p[2], p[3]});
    CHECK(rig.holds_only(p[3], 2));
  }
}

TEST_CASE("large buffers start at different cache sets, and all go back to the heap", "[extents]") {
  const Rig<Cpu> rig;
  for (const std::size_t bytes : {std::size_t{1} << 17, std::size_t{1} << 21}) {
    std::vector<DeviceBuffer<std::byte, Cpu>> buffers;
    std::set<std::uintptr_t> places;
    for (int count = 0; count < 16; ++count) {
      auto& buffer = buffers.emplace_back(rig.device, bytes);
      rig.stream.fill(buffer, std::byte{1});
      const auto address = reinterpret_cast<std::uintptr_t>(buffer.native());
      CHECK(address % allocation_alignment == 0);
      places.insert(address % 4096);
    }
    CHECK(places.size() == (detail::asan::present() ? 1 : buffers.size()));
    rig.stream.synchronize();
    buffers.clear();
    CHECK(rig.device.trim_memory() == 16 * bytes);
  }
}

TEST_CASE("offsets beyond 32 bits reach the right rows", "[extents]") {
  const OperatorRig<Cpu> rig;
  constexpr std::size_t stride = (std::size_t{1} << 32) + island;
  const Reservation memory{stride * sizeof(float) + island};
  const auto near = memory.open<float>(0, island);
  const auto far = memory.open<float>(stride * sizeof(float), island);
  std::ranges::copy(std::array{0.0F, 0.0F, 1.0F, 1.0F, 3.0F}, far.begin());
  const auto at = [&](std::size_t offset, std::size_t rows, std::size_t width) {
    return TensorView<float, Cpu>::borrow(rig.device, &near[offset], {2, rows, width}, {stride, width, 1});
  };
  run<FusedBiasSoftmax<float>>(rig.stream, {.x = at(0, 1, 2), .y = at(0, 1, 2)});
  run<FusedSoftmaxGrad<float>>(rig.stream, {at(0, 1, 2), at(2, 1, 1), at(3, 2, 1), at(5, 1, 2)});
  run<ComplexMul<float>>(rig.stream,
                         {at(2, 1, 1), at(4, 1, 1), at(2, 1, 1), at(4, 1, 1), at(7, 1, 1), at(8, 1, 1)});
  rig.stream.synchronize();
  CHECK(std::vector(&far[0], &far[9]) == std::vector<float>{0.5F, 0.5F, 1, 1, 3, -0.5F, 0.5F, -8, 6});
}

TEST_CASE("outputs larger than the cache are right, aligned or not", "[extents][large]") {
  const OperatorRig<Cpu> rig;
  const std::size_t offset = GENERATE(0U, 1U);
  const std::size_t cache = std::min<std::size_t>(rig.device.native()->machine().cache_bytes, 128 << 20);
  Random random{12};
  // In place, nothing is written past the cache, and the other tests have checked that way.
  const auto check = [&](auto test_case, bool decltype(test_case)::* in_place) {
    test_case.placements.fill({offset});
    const auto streamed = test_case.compute(rig.stream);
    test_case.*in_place = true;
    CHECK(same_bits(streamed, test_case.compute(rig.stream)));
  };
  const std::size_t rows = cache / 4000 + 1;
  check(SoftmaxCase<bfloat16>{random_tensor<bfloat16>(random, {rows, 1040})},
        &SoftmaxCase<bfloat16>::in_place);
  check(SoftmaxCase<float>{random_tensor<float>(random, {rows * 504})}, &SoftmaxCase<float>::in_place);
  check(SoftmaxCase<float>{random_tensor<float>(random, {rows * 8 + 1, 64})}, &SoftmaxCase<float>::in_place);
  check(gradient_case<float>(random, {}, rows, 528, 2), &GradientCase<float>::in_place);
  const Shape grid{rows * 251};
  for (const bool planar : {false, true}) {
    check(
        ProductCase{random_tensor<Complex>(random, grid), random_tensor<Complex>(random, {1}), grid, planar},
        &ProductCase::over_u);
  }
  check(product_gradient_case(random, {rows * 101}), &ProductGradientCase::in_place);
}

TEST_CASE("softmax takes more than 2^31 elements", "[extents][large]") {
  const Rig<Cpu> rig;
  if (rig.device.properties().memory_bytes < std::size_t{12} << 30)
    SKIP("this needs 4 GiB of memory to spare");
  constexpr std::size_t count = (std::size_t{1} << 31) + 1024;
  DeviceBuffer<bfloat16, Cpu> buffer{rig.device, count};
  for (const std::size_t width : {std::size_t{1024}, count}) {
    const auto x = buffer.view({count / width, width});
    rig.stream.fill(x, bfloat16{0});
    rig.stream.fill(buffer.view({1}, count - 1), bfloat16{200});
    run<FusedBiasSoftmax<bfloat16>>(rig.stream, {.x = x, .y = x});
    const bfloat16 ordinary{width == count ? 0 : 1.0F / 1024};
    CHECK(rig.holds_only(buffer.view({1024}), ordinary));
    CHECK(rig.holds_only(buffer.view({1024}, count - 2048), ordinary));
    CHECK(rig.holds_only(buffer.view({1023}, count - 1024), bfloat16{0}));
    CHECK(rig.holds_only(buffer.view({1}, count - 1), bfloat16{1}));
  }
}

}  // namespace cannpp::test
