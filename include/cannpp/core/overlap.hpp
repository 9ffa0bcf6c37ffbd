#pragma once

#include <cannpp/core/layout.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace cannpp::inline CANNPP_ABI::detail {

/// The bytes that a tensor occupies.
struct Footprint {
  const void* data;
  const Layout& layout;
  std::size_t element_size;

  [[nodiscard]] std::uintptr_t begin() const noexcept { return reinterpret_cast<std::uintptr_t>(data); }
  [[nodiscard]] std::uintptr_t end() const noexcept { return begin() + layout.span() * element_size; }

  /// The bytes spanned by those axes whose stride is no multiple of `period` bytes.
  [[nodiscard]] std::size_t width_within(std::size_t period) const noexcept {
    std::size_t width = element_size;
    for (std::size_t axis = 0; axis < layout.shape().size(); ++axis) {
      const std::size_t step = static_cast<std::size_t>(layout.broadcast_stride(axis)) * element_size;
      if (step % period != 0) width += step * static_cast<std::size_t>(layout.shape().from_back(axis) - 1);
    }
    return width;
  }
};

/// Whether `a` and `b` keep to separate bands of one of `a`'s strides, like two heads of a packed tensor.
[[nodiscard]] inline bool interleaved(const Footprint& a, const Footprint& b) noexcept {
  for (std::size_t axis = 0; axis < a.layout.shape().size(); ++axis) {
    const std::size_t period = static_cast<std::size_t>(a.layout.broadcast_stride(axis)) * a.element_size;
    if (period == 0) continue;
    const std::size_t gap = (b.begin() % period + period - a.begin() % period) % period;
    if (a.width_within(period) <= gap && gap + b.width_within(period) <= period) return true;
  }
  return false;
}

/// Exact for contiguous tensors. For strided ones, false means certainly apart.
[[nodiscard]] inline bool may_overlap(const Footprint& a, const Footprint& b) noexcept {
  if (std::max(a.begin(), b.begin()) >= std::min(a.end(), b.end())) return false;
  return !interleaved(a, b) && !interleaved(b, a);
}

/// Whether equal indices give equal addresses. Leading axes of extent 1 do not count.
[[nodiscard]] inline bool coincide(const Footprint& a, const Footprint& b) noexcept {
  if (a.data != b.data || a.element_size != b.element_size) return false;
  for (std::size_t axis = 0; axis < std::max(a.layout.shape().size(), b.layout.shape().size()); ++axis) {
    if (a.layout.shape().from_back(axis) != b.layout.shape().from_back(axis)) return false;
    if (a.layout.broadcast_stride(axis) != b.layout.broadcast_stride(axis)) return false;
  }
  return true;
}

/// False when each stride steps over everything that the smaller ones reach, so no address repeats.
[[nodiscard]] inline bool may_overlap_itself(const Layout& layout) noexcept {
  if (layout.contiguous()) return false;
  const Shape& shape = layout.shape();
  const Shape& strides = layout.strides();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::int64_t reach = 0;
    for (std::size_t other = 0; other < shape.size(); ++other) {
      if (other != axis && strides[other] <= strides[axis]) reach += (shape[other] - 1) * strides[other];
    }
    if (shape[axis] > 1 && reach >= strides[axis]) return true;
  }
  return false;
}

}  // namespace cannpp::inline CANNPP_ABI::detail
