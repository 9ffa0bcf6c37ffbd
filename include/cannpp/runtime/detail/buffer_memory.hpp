#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/layout.hpp>
#include <cannpp/runtime/detail/allocation.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// A number of elements. Any integer converts to it, also inside braces, where a signed one would narrow.
struct Count {
  template <std::integral Integer>
  Count(Integer count) noexcept
      : negative{std::cmp_less(count, 0)},
        magnitude{negative ? 0 - static_cast<std::size_t>(count) : static_cast<std::size_t>(count)} {}

  bool negative;
  std::size_t magnitude;
};

/// A flat view of new elements from the device's pool.
template <Backend B>
AnyView<B> allocate_view(const Device<B>& device, MemorySpace space, ElementType type, Count elements,
                         const CallSite& site) {
  const DevicePtr<B>& home = Internals::home(device, site);
  return home->call(site, [&] {
    const std::size_t count = elements.magnitude;
    if (elements.negative) refuse("the count is -{}", count);
    if (count > std::size_t{PTRDIFF_MAX} / type.size) {
      throw OutOfMemory{fmt::format("the size of {} elements of {} bytes overflows", count, type.size)};
    }
    BlockPtr block = count > 0 ? home->allocate(space, count * type.size) : nullptr;
    void* const data = block ? block->data() : nullptr;
    auto memory = std::make_shared<Allocation<B>>(home, space, std::move(block));
    memory->allocated_at = site.where;
    if (count > 0) home->observers.tell(&Observer<B>::allocated, *memory, count * type.size);
    return Internals::make<AnyView<B>>(std::move(memory), data, type, Layout{Shape{count}});
  });
}

/// A part of the flat view `whole`, starting `offset` elements in. Without strides it is row-major.
template <Backend B>
AnyView<B> part_of(const AnyView<B>& whole, const Shape& shape, const Shape* strides, std::size_t offset,
                   const CallSite& site) {
  const auto& memory = Internals::of(whole, "buffer", site);
  return located(site, [&] {
    const Layout layout = strides != nullptr ? Layout{shape, *strides} : Layout{shape};
    if (offset > whole.size() || layout.span() > whole.size() - offset) {
      refuse("shape {} at offset {} spans {} elements, but the buffer has {}", shape, offset, layout.span(),
             whole.size());
    }
    if (layout.size() > PTRDIFF_MAX / whole.type().size)
      refuse("the size in bytes of shape {} overflows", shape);
    void* const data = static_cast<std::byte*>(Internals::address(whole)) + offset * whole.type().size;
    return Internals::make<AnyView<B>>(memory, data, whole.type(), layout);
  });
}

}  // namespace cannpp::inline CANNPP_ABI::detail
