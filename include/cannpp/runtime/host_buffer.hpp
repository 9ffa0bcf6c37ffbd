#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/runtime/detail/buffer_memory.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

namespace cannpp::inline CANNPP_ABI {
namespace detail {

/// A subscript that knows the user's line, since `operator[]` can have no default argument.
struct Subscript {
  template <std::convertible_to<std::size_t> Integer>
  Subscript(const Integer& index, Where caller = Where::current()) noexcept
      : value{static_cast<std::size_t>(index)}, where{caller} {}

  std::size_t value;
  Where where;
};

template <Backend B>
[[gnu::noinline]] void show_access(const std::shared_ptr<Allocation<B>>& memory, const HostAccess& access) {
  located(access.site, [&] { memory->device->observers.tell(&Observer<B>::host_touches, memory, access); });
}

/// Shows observers that the host is about to use `count` elements at `data`. One of them may throw.
template <class T, Backend B>
T* touched(const AnyView<B>& view, T* data, std::size_t count, HostAccess::Extent extent,
           const CallSite& site) {
  if (const auto& memory = Internals::of(view); memory && memory->watched()) [[unlikely]] {
    show_access(memory, {site, data, count * sizeof(T), extent, !std::is_const_v<T>});
  }
  return data;
}

template <class T, Backend B>
T* host_range(const AnyView<B>& view, const CallSite& site) {
  return touched(view, static_cast<T*>(Internals::address(view)), view.size(), HostAccess::Extent::range,
                 site);
}

template <class T, Backend B>
T* host_end(const AnyView<B>& view) noexcept {
  return static_cast<T*>(Internals::address(view)) + view.size();
}

template <class T, Backend B>
T& host_element(const AnyView<B>& view, std::string_view call, const Subscript& index) {
  return *touched(view, static_cast<T*>(Internals::address(view)) + index.value, 1,
                  HostAccess::Extent::element, {call, index.where});
}

}  // namespace detail

/// A copyable part of a HostBuffer, which keeps the buffer's memory alive. It is a contiguous range.
template <Element T, Backend B>
class HostSlice {
 public:
  using element_type = T;
  using value_type = std::remove_const_t<T>;

  [[nodiscard]] std::size_t size() const noexcept { return whole_.size(); }
  [[nodiscard]] bool empty() const noexcept { return whole_.empty(); }

  /// Only a Checker makes these throw.
  [[nodiscard]] T* data(Where where = Where::current()) const {
    return detail::host_range<T>(whole_, {"HostSlice::data", where});
  }

  [[nodiscard]] T* begin(Where where = Where::current()) const {
    return detail::host_range<T>(whole_, {"HostSlice::begin", where});
  }

  [[nodiscard]] T* end() const noexcept { return detail::host_end<T>(whole_); }

  [[nodiscard]] T& operator[](const detail::Subscript& index) const {
    return detail::host_element<T>(whole_, "HostSlice::operator[]", index);
  }

 private:
  friend detail::Internals;

  explicit HostSlice(AnyView<B> view) noexcept : whole_{std::move(view)} {}

  AnyView<B> whole_;
};

/// Uninitialised pinned host memory, for asynchronous copies. It is a contiguous range, which the host must
/// leave alone while a copy is in flight. Destroying it never blocks.
template <Element T, Backend B>
  requires(!std::is_const_v<T>)
class HostBuffer {
 public:
  using element_type = T;
  using value_type = T;

  HostBuffer(const Device<B>& device, detail::Count count, Where where = Where::current())
      : whole_{detail::allocate_view(device, MemorySpace::pinned_host, cannpp::element_type<T>, count,
                                     {"HostBuffer", where})} {}

  HostBuffer(HostBuffer&&) noexcept = default;
  HostBuffer& operator=(HostBuffer&&) noexcept = default;

  [[nodiscard]] std::size_t size() const noexcept { return whole_.size(); }
  [[nodiscard]] bool empty() const noexcept { return whole_.empty(); }
  [[nodiscard]] void* native() const noexcept { return whole_.native(); }

  /// Only a Checker makes these throw.
  [[nodiscard]] T* data(Where where = Where::current()) {
    return detail::host_range<T>(whole_, {"HostBuffer::data", where});
  }

  [[nodiscard]] const T* data(Where where = Where::current()) const {
    return detail::host_range<const T>(whole_, {"HostBuffer::data", where});
  }

  [[nodiscard]] T* begin(Where where = Where::current()) {
    return detail::host_range<T>(whole_, {"HostBuffer::begin", where});
  }

  [[nodiscard]] const T* begin(Where where = Where::current()) const {
    return detail::host_range<const T>(whole_, {"HostBuffer::begin", where});
  }

  [[nodiscard]] T* end() noexcept { return detail::host_end<T>(whole_); }
  [[nodiscard]] const T* end() const noexcept { return detail::host_end<const T>(whole_); }

  [[nodiscard]] T& operator[](const detail::Subscript& index) {
    return detail::host_element<T>(whole_, "HostBuffer::operator[]", index);
  }

  [[nodiscard]] const T& operator[](const detail::Subscript& index) const {
    return detail::host_element<const T>(whole_, "HostBuffer::operator[]", index);
  }

  [[nodiscard]] HostSlice<T, B> slice(std::size_t offset, std::size_t count, Where where = Where::current()) {
    return part<T>(offset, count, where);
  }

  [[nodiscard]] HostSlice<const T, B> slice(std::size_t offset, std::size_t count,
                                            Where where = Where::current()) const {
    return part<const T>(offset, count, where);
  }

 private:
  friend detail::Internals;

  template <class Viewed>
  HostSlice<Viewed, B> part(std::size_t offset, std::size_t count, Where where) const {
    return detail::Internals::make<HostSlice<Viewed, B>>(
        detail::part_of(whole_, Shape{count}, nullptr, offset, {"HostBuffer::slice", where}));
  }

  AnyView<B> whole_;
};

}  // namespace cannpp::inline CANNPP_ABI
