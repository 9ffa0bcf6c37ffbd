#include "elements.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

#include "memory.hpp"

namespace cann_double {
namespace {

/// A 16-bit binary floating-point format. It shares no code with the library's, which it helps to test.
template <int fraction_bits, int bias>
struct Narrow {
  static constexpr int unit = 1 << fraction_bits;
  static constexpr int infinity = 0x7FFF & -unit;
  static constexpr int lowest_exponent = 1 - bias;

  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
  }

  Narrow() = default;

  explicit Narrow(double value) {
    const double size = std::abs(value);
    int code = std::isnan(value) ? 0x7FFF : infinity;
    if (size < power_of_two(bias + 1)) {
      const int own_exponent = static_cast<int>(std::bit_cast<std::uint64_t>(size) >> 52) - 1023;
      const int exponent = std::max(own_exponent, lowest_exponent);
      const auto steps = static_cast<int>(std::rint(size * power_of_two(fraction_bits - exponent)));
      code = (exponent - lowest_exponent) * unit + steps;
    }
    bits = static_cast<std::uint16_t>(code | (std::signbit(value) ? 0x8000 : 0));
  }

  explicit operator double() const {
    const int code = bits & 0x7FFF;
    const int binade = std::max(code / unit - 1, 0);
    double size = (code - binade * unit) * power_of_two(binade + lowest_exponent - fraction_bits);
    if (code >= infinity) size = code == infinity ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
    return (bits & 0x8000) == 0 ? size : -size;
  }

  std::uint16_t bits;
};

/// Calls `use` with a zero of the C++ type that holds `type`, or one part of it if it is complex.
template <class Use>
auto with_type(aclDataType type, Use use) {
  switch (type) {
    case ACL_FLOAT:
    case ACL_COMPLEX64:
      return use(float{});
    case ACL_DOUBLE:
    case ACL_COMPLEX128:
      return use(double{});
    case ACL_FLOAT16:
      return use(Narrow<10, 15>{});
    case ACL_BF16:
      return use(Narrow<7, 127>{});
    case ACL_BOOL:
      return use(bool{});
    case ACL_INT8:
      return use(std::int8_t{});
    case ACL_INT16:
      return use(std::int16_t{});
    case ACL_INT32:
      return use(std::int32_t{});
    case ACL_INT64:
      return use(std::int64_t{});
    case ACL_UINT8:
      return use(std::uint8_t{});
    default:
      throw Refusal{invalid_argument, "the data type is not supported"};
  }
}

/// The same memory as a tensor of `dims` with one more axis, over the `parts` equal parts of each element.
Tensor in_parts(Tensor tensor, const Dims& dims, std::int64_t parts) {
  Dims strides(dims.size(), 0);
  const std::size_t added = dims.size() - tensor.dims.size();
  for (std::size_t axis = 0; axis < tensor.dims.size(); ++axis) {
    if (tensor.dims[axis] != 1) strides[added + axis] = tensor.strides[axis] * parts;
  }
  tensor.dims = dims;
  tensor.strides = strides;
  if (parts > 1 || dims.empty()) {
    tensor.dims.push_back(parts);
    tensor.strides.push_back(1);
  }
  return tensor;
}

/// Calls `visit(index, part)` in row-major order for each `Part` of `tensor` broadcast to `dims`.
template <class Part, class Visit>
void for_each_part(const Tensor& tensor, const Dims& dims, Visit visit) {
  if (product(dims) == 0) return;
  const auto bytes = static_cast<std::size_t>(tensor.extent() * tensor.element_size());
  const auto memory = reach(tensor.first(), bytes, Space::device, tensor.device);
  const Tensor view = in_parts(tensor, dims, tensor.element_size() / std::int64_t{sizeof(Part)});
  const std::int64_t width = view.dims.back();
  const std::int64_t step = view.strides.back();
  const std::int64_t rows = view.count() / width;
  std::size_t index = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    auto* start = reinterpret_cast<Part*>(memory.get());
    std::int64_t rest = row;
    for (std::size_t axis = view.dims.size() - 1; axis-- > 0; rest /= view.dims[axis]) {
      start += rest % view.dims[axis] * view.strides[axis];
    }
    for (std::int64_t column = 0; column < width; ++column) visit(index++, start[column * step]);
  }
}

template <class Part>
std::size_t part_count(const Tensor& tensor, const Dims& dims) {
  return static_cast<std::size_t>(product(dims) * tensor.element_size()) / sizeof(Part);
}

template <class Use>
void for_each_row(Values& values, std::int64_t width, Use use) {
  const auto length = static_cast<std::size_t>(width);
  for (std::size_t start = 0; start < values.size(); start += length) {
    use(std::span{values}.subspan(start, length), start);
  }
}

}  // namespace

Values load(const Tensor& tensor, const Dims& dims) {
  return with_type(tensor.type, [&]<class T>(T) {
    Values values(part_count<T>(tensor, dims));
    for_each_part<T>(tensor, dims, [&](std::size_t i, T part) { values[i] = static_cast<double>(part); });
    return values;
  });
}

void store(const Tensor& tensor, const Values& values) {
  with_type(tensor.type, [&]<class T>(T) {
    for_each_part<T>(tensor, tensor.dims, [&](std::size_t i, T& part) { part = static_cast<T>(values[i]); });
  });
}

void copy_bits(const Tensor& target, const Tensor& source) {
  std::vector<std::byte> bytes(part_count<std::byte>(target, target.dims));
  for_each_part<std::byte>(source, target.dims, [&](std::size_t i, std::byte part) { bytes[i] = part; });
  for_each_part<std::byte>(target, target.dims, [&](std::size_t i, std::byte& part) { part = bytes[i]; });
}

void fill_bits(const Tensor& target, const Scalar& value) {
  const std::size_t last = aclDataTypeSize(target.type) - 1;  // every size is a power of two
  for_each_part<std::byte>(target, target.dims,
                           [&](std::size_t i, std::byte& part) { part = value.bytes[i & last]; });
}

double value_of(const Scalar& scalar) {
  return with_type(scalar.type, [&]<class T>(T value) {
    std::memcpy(&value, scalar.bytes.data(), sizeof(T));
    return static_cast<double>(value);
  });
}

double round_to(aclDataType type, double value) {
  return with_type(type, [&]<class T>(T) { return static_cast<double>(static_cast<T>(value)); });
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims dims = a.size() < b.size() ? b : a;
  const Dims& shorter = a.size() < b.size() ? a : b;
  auto dim = dims.end() - std::ssize(shorter);
  for (const std::int64_t other : shorter) {
    require(*dim == other || *dim == 1 || other == 1, invalid_argument, "the shapes do not broadcast");
    if (*dim == 1) *dim = other;
    ++dim;
  }
  return dims;
}

void softmax_rows(Values& logits, std::int64_t width) {
  for_each_row(logits, width, [](std::span<double> row, std::size_t) {
    const double top = *std::ranges::max_element(row);
    double sum = 0;
    for (double& value : row) sum += value = static_cast<float>(std::exp(value - top));
    for (double& value : row) value /= sum;
  });
}

void softmax_backward_rows(Values& gradient, const Values& probabilities, std::int64_t width) {
  for_each_row(gradient, width, [&](std::span<double> row, std::size_t start) {
    const double* weights = &probabilities[start];
    const double mean = std::inner_product(row.begin(), row.end(), weights, 0.0);
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = weights[i] * (row[i] - mean);
  });
}

Values times_transposed(const Values& left, const Values& right, std::int64_t rows, std::int64_t columns,
                        std::int64_t depth) {
  Values out;
  for (std::int64_t row = 0; row * depth < std::ssize(left); ++row) {
    const auto from = left.begin() + row * depth;
    for (std::int64_t column = 0; column < columns; ++column) {
      const auto other = right.begin() + (row / rows * columns + column) * depth;
      out.push_back(std::inner_product(from, from + depth, other, 0.0));
    }
  }
  return out;
}

}  // namespace cann_double
