#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/core/shape.hpp>
#include <cannpp/runtime/detail/buffer_memory.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <cstddef>
#include <type_traits>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// Uninitialised device memory from the device's pool. Destroying it never blocks, on any thread: the memory
/// lasts until its views and the work queued on it are gone.
template <Element T, Backend B>
  requires(!std::is_const_v<T>)
class DeviceBuffer {
 public:
  using element_type = T;
  using value_type = T;

  DeviceBuffer(const Device<B>& device, detail::Count count, Where where = Where::current())
      : whole_{detail::Internals::make<TensorView<T, B>>(detail::allocate_view(
            device, MemorySpace::device, cannpp::element_type<T>, count, {"DeviceBuffer", where}))} {}

  DeviceBuffer(DeviceBuffer&&) noexcept = default;
  DeviceBuffer& operator=(DeviceBuffer&&) noexcept = default;

  [[nodiscard]] std::size_t size() const noexcept { return whole_.size(); }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return whole_.size_bytes(); }
  [[nodiscard]] bool empty() const noexcept { return whole_.empty(); }
  [[nodiscard]] Device<B> device(Where where = Where::current()) const { return whole_.device(where); }

  /// A device address. Work queued on it by hand must go through `Stream::submit_native` to keep it alive.
  [[nodiscard]] T* data() noexcept { return whole_.data(); }
  [[nodiscard]] const T* data() const noexcept { return whole_.data(); }
  [[nodiscard]] void* native() const noexcept { return whole_.native(); }

  /// A row-major view that starts `offset` elements in.
  [[nodiscard]] TensorView<T, B> view(const Shape& shape, std::size_t offset = 0,
                                      Where where = Where::current()) {
    return part<T>(shape, nullptr, offset, where);
  }

  [[nodiscard]] TensorView<const T, B> view(const Shape& shape, std::size_t offset = 0,
                                            Where where = Where::current()) const {
    return part<const T>(shape, nullptr, offset, where);
  }

  /// A view with strides of its own, in elements.
  [[nodiscard]] TensorView<T, B> strided_view(const Shape& shape, const Shape& strides,
                                              std::size_t offset = 0, Where where = Where::current()) {
    return part<T>(shape, &strides, offset, where);
  }

  [[nodiscard]] TensorView<const T, B> strided_view(const Shape& shape, const Shape& strides,
                                                    std::size_t offset = 0,
                                                    Where where = Where::current()) const {
    return part<const T>(shape, &strides, offset, where);
  }

  /// Wherever a view is wanted, a buffer stands for all its elements in one axis.
  operator const TensorView<T, B>&() noexcept { return whole_; }
  operator TensorView<const T, B>() const noexcept { return whole_; }

 private:
  friend detail::Internals;

  explicit DeviceBuffer(TensorView<T, B> whole) noexcept : whole_{std::move(whole)} {}

  template <class Viewed>
  TensorView<Viewed, B> part(const Shape& shape, const Shape* strides, std::size_t offset,
                             Where where) const {
    return detail::Internals::make<TensorView<Viewed, B>>(
        detail::part_of(whole_, shape, strides, offset, {"DeviceBuffer::view", where}));
  }

  TensorView<T, B> whole_;
};

}  // namespace cannpp::inline CANNPP_ABI
