#pragma once

// Test tensors on the host and on the device.

#include <cannpp/front_end.hpp>
#include <cannpp/reference.hpp>

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <random>
#include <span>
#include <vector>

namespace cannpp::test {

using Complex = std::complex<float>;
using Random = std::mt19937;

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

inline std::size_t pick(Random& random, std::size_t least, std::size_t most) {
  return least + random() % (most - least + 1);
}

inline float uniform(Random& random, float range) {
  return (static_cast<float>(random() >> 8) * 0x1p-23F - 1) * range;
}

template <class T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return std::ranges::equal(std::as_bytes(std::span{a}), std::as_bytes(std::span{b}));
}

template <class T>
struct HostTensor {
  Shape shape;
  std::vector<T> values;

  template <class Value>
  operator reference::Array<Value>() const {
    return {values, shape};
  }
};

template <class T>
HostTensor<T> tensor_of(const Shape& shape, const std::vector<float>& values) {
  HostTensor<T> tensor{shape, {}};
  for (const float value : values) tensor.values.push_back(static_cast<T>(value));
  return tensor;
}

template <class T>
HostTensor<T> random_tensor(Random& random, const Shape& shape, float range = 4) {
  HostTensor<T> tensor{shape, std::vector<T>(Layout{shape}.size())};
  for (T& value : tensor.values) {
    if constexpr (Real<T>) {
      value = static_cast<T>(uniform(random, range));
    } else {
      value = {uniform(random, range), uniform(random, range)};
    }
  }
  return tensor;
}

/// Where a tensor lies in its buffer.
struct Placement {
  std::size_t offset = 0;   ///< Elements before it.
  std::size_t padding = 0;  ///< Elements after each row.
  std::size_t shuffle = 0;  ///< Unless 0, seeds the outer axes' order in memory, and a gap after each.

  [[nodiscard]] Layout layout(const Shape& shape) const {
    std::vector<std::size_t> inner_first;
    for (std::size_t axis = shape.size() - 1; axis-- > 0;) inner_first.push_back(axis);
    std::minstd_rand random{shuffle};
    if (shuffle != 0) std::ranges::shuffle(inner_first, random);

    Shape strides = Layout{shape}.strides();
    std::int64_t stride = std::max<std::int64_t>(shape.from_back(0) + static_cast<std::int64_t>(padding), 1);
    for (const std::size_t axis : inner_first) {
      strides[axis] = stride;
      stride *= std::max<std::int64_t>(shape[axis], 1);
      if (shuffle != 0) stride += static_cast<std::int64_t>(random() % 3);
    }
    return {shape, strides};
  }
};

/// The distance from a tensor's first element to the one with that row-major index.
inline std::size_t offset_of(const Layout& layout, std::size_t index) {
  std::size_t offset = 0;
  for (std::size_t back = 0; index > 0; ++back) {
    const auto extent = static_cast<std::size_t>(layout.shape().from_back(back));
    offset += index % extent * static_cast<std::size_t>(layout.strides().from_back(back));
    index /= extent;
  }
  return offset;
}

/// A tensor on the device, surrounded by NaNs: a stray read spoils the result, and a stray write is found.
template <class T, Backend B>
class Guarded {
 public:
  Guarded(const Stream<B>& stream, const HostTensor<T>& tensor, Placement placement = {})
      : stream_{stream},
        layout_{placement.layout(tensor.shape)},
        width_{static_cast<std::size_t>(tensor.shape.from_back(0))},
        offset_{margin + placement.offset},
        buffer_{stream.device(), offset_ + layout_.span() + placement.padding + margin} {
    std::vector<T> image(buffer_.size(), guard());
    for (std::size_t at = 0; at < layout_.size(); at += width_)
      std::copy_n(&tensor.values[at], width_, &image[position(at)]);
    stream.copy(image, buffer_);
  }

  /// An output, full of NaNs.
  Guarded(const Stream<B>& stream, const Shape& shape, Placement placement = {})
      : Guarded{stream, HostTensor<T>{shape, std::vector<T>(Layout{shape}.size(), guard())}, placement} {}

  TensorView<T, B> view() { return buffer_.strided_view(layout_.shape(), layout_.strides(), offset_); }

  /// Throws if anything around the tensor has changed.
  std::vector<T> download() {
    std::vector<T> image(buffer_.size());
    stream_.copy(buffer_, image);
    std::vector<T> values(layout_.size());
    for (std::size_t at = 0; at < values.size(); at += width_) {
      std::copy_n(&image[position(at)], width_, &values[at]);
      std::fill_n(&image[position(at)], width_, guard());
    }
    if (!same_bits(image, std::vector<T>(image.size(), guard()))) {
      refuse("a write outside shape {} with strides {}", layout_.shape(), layout_.strides());
    }
    return values;
  }

 private:
  static constexpr std::size_t margin = 64;

  static T guard() { return static_cast<T>(not_a_number); }

  [[nodiscard]] std::size_t position(std::size_t index) const { return offset_ + offset_of(layout_, index); }

  const Stream<B>& stream_;
  Layout layout_;
  std::size_t width_, offset_;
  DeviceBuffer<T, B> buffer_;
};

}  // namespace cannpp::test
