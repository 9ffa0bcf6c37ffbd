#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/layout.hpp>
#include <cannpp/core/overlap.hpp>
#include <cannpp/core/shape.hpp>
#include <cannpp/core/slicing.hpp>
#include <cannpp/runtime/detail/allocation.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

template <Backend B>
class AnyView;

template <Element T, Backend B>
class TensorView;

namespace detail {

/// As NumPy spells it, such as float32.
inline std::string name_of(ElementType type) {
  if (type.kind == ElementKind::boolean) return "bool";
  constexpr std::array prefixes{"void", "bool", "int", "uint", "float", "bfloat", "complex"};
  return fmt::format("{}{}", prefixes.at(static_cast<std::size_t>(type.kind)), std::size_t{8} * type.size);
}

template <Element T, Backend B>
TensorView<T, B> typed(const AnyView<B>& view, const CallSite& site) {
  Internals::of(view, "view", site);
  located(site, [&] {
    if (view.type() != element_type<T>) {
      refuse("the elements are {}, not {}", name_of(view.type()), name_of(element_type<T>));
    }
    if (!view.writable() && !std::is_const_v<T>) refuse("the tensor is read-only, so ask for const elements");
  });
  return Internals::make<TensorView<T, B>>(view);
}

}  // namespace detail

/// A view whose element type is known at run time; every TensorView is one. It is cheap to copy and keeps its
/// buffer's memory alive. A view that was moved from is empty, and calls refuse it.
template <Backend B>
class AnyView {
 public:
  /// Device memory that the application owns. `owner` is held until the last view and its work are gone;
  /// without one, the caller keeps the memory alive that long.
  [[nodiscard]] static AnyView borrow(const Device<B>& device, void* data, ElementType type,
                                      const Layout& layout, std::shared_ptr<const void> owner = nullptr,
                                      Where where = Where::current()) {
    const CallSite site{"TensorView::borrow", where};
    const auto& home = detail::Internals::home(device, site);
    detail::located(site, [&] { check_borrowed(data, type, layout); });
    return {std::make_shared<detail::Allocation<B>>(home, MemorySpace::device, nullptr, std::move(owner)),
            data, type, layout};
  }

  [[nodiscard]] void* native() const noexcept {
    if (!state_) return nullptr;
    state_->hand_out();
    return data_;
  }

  [[nodiscard]] ElementType type() const noexcept { return type_; }
  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] const Shape& shape() const noexcept { return layout_.shape(); }

  /// In elements.
  [[nodiscard]] const Shape& strides() const noexcept { return layout_.strides(); }

  [[nodiscard]] std::size_t rank() const noexcept { return shape().size(); }
  [[nodiscard]] std::size_t size() const noexcept { return state_ ? layout_.size() : 0; }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return size() * type_.size; }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }

  /// False for a view of const elements.
  [[nodiscard]] bool writable() const noexcept { return writable_; }

  [[nodiscard]] Device<B> device(Where where = Where::current()) const {
    using detail::Internals;
    return Internals::make<Device<B>>(Internals::of(*this, "view", {"TensorView::device", where})->device);
  }

  [[nodiscard]] detail::Footprint footprint() const noexcept { return {data_, layout_, type_.size}; }

  /// The same elements, which no call may write through the result.
  [[nodiscard]] AnyView read_only() const noexcept {
    AnyView view = *this;
    view.forbid_writes();
    return view;
  }

  /// The typed view. It converts nothing, so T must be the element type, and const unless this is writable.
  template <Element T>
  [[nodiscard]] TensorView<T, B> as(Where where = Where::current()) const {
    return detail::typed<T>(*this, {"AnyView::as", where});
  }

 protected:
  void forbid_writes() noexcept { writable_ = false; }

  /// The view of the same memory that `arrange` derives from this one's layout.
  template <std::invocable<const Layout&> Arrange>
  AnyView part(const CallSite& site, const Arrange& arrange) const {
    const auto& memory = detail::Internals::of(*this, "view", site);
    const auto [layout, offset] = detail::located(site, [&] { return arrange(layout_); });
    return {memory, static_cast<std::byte*>(data_) + offset * type_.size, type_, layout};
  }

 private:
  friend detail::Internals;

  AnyView(std::shared_ptr<detail::Allocation<B>> memory, void* data, ElementType type,
          const Layout& layout) noexcept
      : state_{std::move(memory)}, data_{data}, layout_{layout}, type_{type} {}

  static void check_borrowed(const void* data, ElementType type, const Layout& layout) {
    if (type.size == 0) refuse("the element size is 0");
    if (data == nullptr && layout.size() > 0) refuse("the pointer is null, for shape {}", layout.shape());
    if (std::max(layout.size(), layout.span()) > std::size_t{PTRDIFF_MAX} / type.size) {
      refuse("the bytes of shape {} with strides {} overflow", layout.shape(), layout.strides());
    }
    const std::size_t part = type.kind == ElementKind::complex ? type.size / 2 : type.size;
    if (type.kind != ElementKind::opaque && part > 1 && reinterpret_cast<std::uintptr_t>(data) % part != 0) {
      refuse("the pointer {} is not aligned to {} bytes, as its elements must be", data, part);
    }
  }

  std::shared_ptr<detail::Allocation<B>> state_;
  void* data_;
  Layout layout_;
  ElementType type_;
  bool writable_ = true;
};

/// A typed view of device memory. There is no default one, so an operator's required tensor cannot be left
/// out.
template <Element T, Backend B>
class TensorView : public AnyView<B> {
 public:
  using element_type = T;
  using value_type = std::remove_const_t<T>;

  template <std::same_as<value_type> Writable>
    requires std::is_const_v<T>
  TensorView(const TensorView<Writable, B>& view) noexcept
      : TensorView{static_cast<const AnyView<B>&>(view)} {}

  /// Row-major memory that the caller keeps alive until the work that uses it has ended.
  [[nodiscard]] static TensorView borrow(const Device<B>& device, T* data, const Shape& shape,
                                         Where where = Where::current()) {
    const Layout layout = detail::located({"TensorView::borrow", where}, [&] { return Layout{shape}; });
    return borrow(device, data, shape, layout.strides(), nullptr, where);
  }

  /// With strides in elements, and an `owner` that is held until the last view and its work are gone.
  [[nodiscard]] static TensorView borrow(const Device<B>& device, T* data, const Shape& shape,
                                         const Shape& strides, std::shared_ptr<const void> owner = nullptr,
                                         Where where = Where::current()) {
    return detail::located({"TensorView::borrow", where}, [&] {
      return TensorView{AnyView<B>::borrow(device, const_cast<value_type*>(data), cannpp::element_type<T>,
                                           Layout{shape, strides}, std::move(owner), where)};
    });
  }

  /// A device address. Only on Cpu may the host follow it.
  [[nodiscard]] T* data() const noexcept { return static_cast<T*>(this->native()); }

  // These four give views of the same memory, and keep it alive as well. Axis -1 is the last.

  /// `count` positions along one axis, from `first` on and `step` apart.
  [[nodiscard]] TensorView slice(detail::AnyInteger axis, detail::AnyInteger first, detail::AnyInteger count,
                                 detail::AnyInteger step = 1, Where where = Where::current()) const {
    return TensorView{this->part({"TensorView::slice", where}, [&](const Layout& whole) {
      return detail::sliced(whole, axis, first, count, step);
    })};
  }

  /// One position along an axis, which the result lacks.
  [[nodiscard]] TensorView select(detail::AnyInteger axis, detail::AnyInteger position,
                                  Where where = Where::current()) const {
    return TensorView{this->part({"TensorView::select", where}, [&](const Layout& whole) {
      return detail::selected(whole, axis, position);
    })};
  }

  /// With two axes exchanged.
  [[nodiscard]] TensorView transpose(detail::AnyInteger one, detail::AnyInteger other,
                                     Where where = Where::current()) const {
    return TensorView{this->part({"TensorView::transpose", where},
                                 [&](const Layout& whole) { return detail::transposed(whole, one, other); })};
  }

  /// The same elements in row-major order. It never copies: a shape that no strides can give is an Error.
  [[nodiscard]] TensorView reshape(const Shape& shape, Where where = Where::current()) const {
    return TensorView{this->part({"TensorView::reshape", where},
                                 [&](const Layout& whole) { return detail::reshaped(whole, shape); })};
  }

 private:
  friend detail::Internals;

  explicit TensorView(AnyView<B> view) noexcept : AnyView<B>{std::move(view)} {
    if constexpr (std::is_const_v<T>) this->forbid_writes();
  }
};

}  // namespace cannpp::inline CANNPP_ABI
