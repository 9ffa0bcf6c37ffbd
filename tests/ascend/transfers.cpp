// Copies and fills under the rules of each release, which the double enforces.
#include "npu.hpp"

#include <cannpp/ascend/devices.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <complex>
#include <numeric>
#include <thread>

namespace cannpp::test {
namespace {

using cann_double::Release;
using Bytes = std::vector<std::uint8_t>;

Bytes counting(std::size_t size) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::uint8_t>(i % 251);
  return bytes;
}

/// Fills all but the ends of a device and of a pinned buffer, behind a gate.
template <class T>
void check_fill(const T& value, std::size_t count = 37) {
  const Npu npu;
  DeviceBuffer<T, Ascend> on_device{npu.device, count + 2};
  HostBuffer<T, Ascend> pinned{npu.device, count + 2};
  const Gate gate{npu.stream};
  npu.stream.fill(on_device, T{});
  npu.stream.fill(pinned, T{});
  npu.stream.fill(on_device.view({count}, 1), value);
  npu.stream.fill(pinned.slice(1, count), value);
  gate.open();

  std::vector<T> expected(count + 2, value);
  expected.front() = expected.back() = T{};
  CHECK(std::ranges::equal(npu.download(on_device.view({count + 2})), expected));
  CHECK(std::ranges::equal(pinned, expected));
}

}  // namespace

TEST_CASE("copies of any size and alignment stay asynchronous, on every release") {
  const Npu npu;
  cann_double::set_release(GENERATE(Release::v8_5, Release::v9_0, Release::v9_1));
  const auto [size, offset] = GENERATE(
      table<std::size_t, std::size_t>({{0, 0}, {1, 63}, {256, 64}, {1000, 1}, {1000, 32}, {5'000'100, 3}}));
  CAPTURE(size, offset);
  const Bytes bytes = counting(size + offset);
  HostBuffer<std::uint8_t, Ascend> first{npu.device, size + offset};
  HostBuffer<std::uint8_t, Ascend> second{npu.device, size};
  HostBuffer<std::uint8_t, Ascend> last{npu.device, size + offset + 1};
  const auto aligned = npu.blank<std::uint8_t>({size});
  const auto shifted = npu.blank<std::uint8_t>({size}, offset);
  std::ranges::copy(bytes, first.begin());
  std::ranges::fill(last, 255);

  const Gate gate{npu.stream};
  npu.stream.copy_async(first.slice(offset, size), second);
  npu.stream.copy_async(second, shifted);
  npu.stream.copy_async(shifted, aligned);
  npu.stream.copy_async(aligned, last.slice(offset, size));
  npu.stream.fill(shifted, 0);
  gate.open();
  npu.stream.synchronize();

  Bytes expected = bytes;
  std::fill_n(expected.begin(), offset, 255);
  expected.push_back(255);
  CHECK(std::ranges::equal(last, expected));
}

TEST_CASE("a fill keeps every bit of any pattern") {
  check_fill(std::int16_t{-2});
  check_fill(1.5F);
  check_fill(
      std::int64_t{0x7FF0'0000'0000'0001});  // No double holds it, and as a double it is a signalling NaN.
  check_fill(std::complex<double>{1, -2});
  check_fill(std::array<std::uint8_t, 3>{1, 2, 3});
  check_fill(std::array{1.0F, 2.0F, 3.0F}, 400'000);
}

TEST_CASE("a copy between devices enables peer access itself") {
  const Npu npu;
  const std::size_t offset = GENERATE(0U, 3U);
  DeviceBuffer<std::uint8_t, Ascend> far{Device<Ascend>{1}, 200};
  const auto back = npu.blank<std::uint8_t>({100});
  npu.stream.copy_async(npu.tensor(counting(100), {100}), far.view({100}, offset));
  npu.stream.copy_async(far.view({100}, offset), back);
  CHECK(npu.download(back) == counting(100));
}

TEST_CASE("two devices that link to each other at once enable each direction once") {
  constexpr int rounds = 1000;
  const auto before = cann_double::calls("aclrtDeviceEnablePeerAccess");
  for (int round = 0; round < rounds; ++round) {
    const Device<Ascend> one{0};
    const Device<Ascend> other{1};
    std::atomic<int> ready{0};
    const auto link = [&](const Device<Ascend>& from, const Device<Ascend>& to) {
      for (++ready; ready < 2;) std::this_thread::yield();
      enable_peer_access(from, to);
    };
    const std::jthread back{[&] { link(other, one); }};
    link(one, other);
  }
  CHECK(cann_double::calls("aclrtDeviceEnablePeerAccess") - before == 2 * rounds);
}

}  // namespace cannpp::test
