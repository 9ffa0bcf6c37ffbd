#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/shape.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// std::mdspan, or Kokkos's or CUDA's, over a pointer to plain elements. That leaves out accessors which
/// scale, conjugate or convert, since a view would show other values.
template <class Span>
concept PlainMdspan =
    Element<typename Span::element_type> && (Span::rank() <= max_rank) &&
    std::same_as<typename Span::data_handle_type, typename Span::element_type*> &&
    std::same_as<typename Span::reference, typename Span::element_type&> && requires(const Span& span) {
      { span.extent(0) } -> std::integral;
      { span.is_strided() } -> std::same_as<bool>;
      span.data_handle();
      span.mapping();
      span.accessor();
    };

namespace detail {

/// The element whose indices are all 0. A layout of the user's own need not put it first in memory.
template <PlainMdspan Span, std::size_t... axis>
typename Span::element_type* origin_of(const Span& span, std::index_sequence<axis...> /*axes*/) {
  auto* const memory = span.data_handle();
  if (span.empty()) return memory;
  const auto last = static_cast<std::size_t>(span.mapping().required_span_size()) - 1;
  if (span.accessor().offset(memory, last) != memory + last) refuse("the accessor has a stride of its own");
  return memory + span.mapping()(typename Span::index_type{0 * axis}...);
}

}  // namespace detail

/// A view of the same elements, which lie in the memory of `device`. `owner` is held until the last view and
/// its work are gone; without one, the caller keeps the memory alive that long.
template <Backend B, PlainMdspan Span>
[[nodiscard]] TensorView<typename Span::element_type, B> from_mdspan(
    const Device<B>& device, const Span& span, std::shared_ptr<const void> owner = nullptr,
    Where where = Where::current()) {
  return detail::located({"from_mdspan", where}, [&] {
    if (!span.is_strided()) refuse("the layout has no strides");
    Shape shape;
    Shape strides;
    if constexpr (Span::rank() > 0) {
      for (std::size_t axis = 0; axis < Span::rank(); ++axis) {
        shape.push_back(static_cast<std::int64_t>(span.extent(axis)));
        strides.push_back(static_cast<std::int64_t>(span.stride(axis)));
      }
    }
    auto* const origin = detail::origin_of(span, std::make_index_sequence<Span::rank()>{});
    return TensorView<typename Span::element_type, B>::borrow(device, origin, shape, strides,
                                                              std::move(owner), where);
  });
}

}  // namespace cannpp::inline CANNPP_ABI
