#pragma once

#include <cannpp/backend/ascend/data_type.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/core/layout.hpp>
#include <cannpp/core/shape.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

/// aclCreateTensor needs its data on a multiple of this many bytes.
inline constexpr std::size_t tensor_alignment = 32;

/// A device address, or an offset into a workspace whose address only the launch will tell.
struct Place {
  std::uintptr_t offset = 0;
  bool in_workspace = false;

  static Place of(const void* address) noexcept { return {reinterpret_cast<std::uintptr_t>(address)}; }

  [[nodiscard]] void* address(const void* workspace) const noexcept {
    const std::uintptr_t base = in_workspace ? reinterpret_cast<std::uintptr_t>(workspace) : 0;
    return reinterpret_cast<void*>(base + offset);  // NOLINT(performance-no-int-to-ptr): a device address
  }

  [[nodiscard]] Place operator+(std::size_t bytes) const noexcept { return {offset + bytes, in_workspace}; }

  friend bool operator==(Place, Place) = default;
};

/// A tensor as a plan sees it. It keeps nothing alive.
struct Tensor {
  Tensor(Place first, ElementType element, const Layout& elements) noexcept
      : place{first}, type{element}, layout{elements} {}

  template <Backend B>
  Tensor(const AnyView<B>& view) noexcept : Tensor{Place::of(view.native()), view.type(), view.layout()} {}

  [[nodiscard]] const Shape& shape() const noexcept { return layout.shape(); }

  /// Whether a kernel that takes nothing but an address can use it.
  [[nodiscard]] bool is_plain() const noexcept {
    return layout.contiguous() && place.offset % tensor_alignment == 0;
  }

  /// The same elements in another shape; only for a contiguous tensor.
  [[nodiscard]] Tensor reshaped(const Shape& shape) const { return {place, type, Layout{shape}}; }

  /// Repeated along the axes where it broadcasts to `shape`.
  [[nodiscard]] Tensor expanded(const Shape& shape) const {
    Shape strides = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      strides[axis] = layout.broadcast_stride(shape.size() - 1 - axis);
    }
    return {place, type, Layout{shape, strides}};
  }

  Place place;
  ElementType type;
  Layout layout;
};

/// The product of all extents but the last `kept`.
inline std::int64_t outer_size(const Shape& shape, std::size_t kept) noexcept {
  std::int64_t size = 1;
  for (std::size_t axis = kept; axis < shape.size(); ++axis) size *= shape.from_back(axis);
  return size;
}

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
