#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/runtime/detail/buffer_memory.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <cstddef>
#include <type_traits>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// A copyable part of a HostBuffer, which keeps the buffer's memory alive. It is a contiguous range.
template <Element T, Backend B>
class HostSlice {
 public:
  using element_type = T;
  using value_type = std::remove_const_t<T>;

  [[nodiscard]] std::size_t size() const noexcept { return whole_.size(); }
  [[nodiscard]] bool empty() const noexcept { return whole_.empty(); }
  [[nodiscard]] T* data() const noexcept { return static_cast<T*>(whole_.native()); }
  [[nodiscard]] T* begin() const noexcept { return data(); }
  [[nodiscard]] T* end() const noexcept { return data() + size(); }
  [[nodiscard]] T& operator[](std::size_t index) const noexcept { return data()[index]; }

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

  [[nodiscard]] T* data() noexcept { return static_cast<T*>(native()); }
  [[nodiscard]] T* begin() noexcept { return data(); }
  [[nodiscard]] T* end() noexcept { return data() + size(); }
  [[nodiscard]] T& operator[](std::size_t index) noexcept { return data()[index]; }

  [[nodiscard]] const T* data() const noexcept { return static_cast<const T*>(native()); }
  [[nodiscard]] const T* begin() const noexcept { return data(); }
  [[nodiscard]] const T* end() const noexcept { return data() + size(); }
  [[nodiscard]] const T& operator[](std::size_t index) const noexcept { return data()[index]; }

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
