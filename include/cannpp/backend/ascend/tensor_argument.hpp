#pragma once

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/data_type.hpp>
#include <cannpp/backend/ascend/descriptors.hpp>
#include <cannpp/runtime/device_buffer.hpp>
#include <cannpp/runtime/operand.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <algorithm>
#include <concepts>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>

namespace cannpp::inline CANNPP_ABI::ascend {

/// A tensor whose data type and format are known only at run time, in CANN's own terms.
struct AnyTensor {
  AnyView<Ascend> memory;  ///< Contiguous, of any element type. It is what the library tracks and checks.
  aclDataType type;        ///< Of one or more whole bytes.
  Shape shape;
  aclFormat format = ACL_FORMAT_ND;
  std::optional<Shape> strides = std::nullopt;        ///< Row-major if left out.
  std::optional<Shape> storage_shape = std::nullopt;  ///< For a blocked format such as FRACTAL_NZ.
};

namespace detail {

inline aclTensor* describe(Descriptors& descriptors, const AnyTensor& tensor) {
  const std::size_t element_size = aclDataTypeSize(tensor.type);
  if (element_size == 0) refuse("CANN knows no size for data type {}", static_cast<int>(tensor.type));
  const Layout layout = tensor.strides ? Layout{tensor.shape, *tensor.strides} : Layout{tensor.shape};
  const Shape* const storage = tensor.storage_shape ? &*tensor.storage_shape : nullptr;
  const std::size_t elements = std::max(layout.span(), storage != nullptr ? Layout{*storage}.size() : 0);
  if (!tensor.memory.layout().contiguous() || elements > tensor.memory.size_bytes() / element_size) {
    refuse(
        "a tensor of shape {} needs {} contiguous elements of {} bytes, but its memory has {} bytes, "
        "with strides {}",
        tensor.shape, elements, element_size, tensor.memory.size_bytes(), tensor.memory.strides());
  }
  return descriptors.tensor(Place::of(tensor.memory.native()), layout,
                            {tensor.type, element_size, tensor.format, storage});
}

template <class View, Access access>
concept TypedViewFor = std::same_as<View, TensorView<typename View::element_type, Ascend>> &&
                       AclElement<typename View::element_type> &&
                       (access != Access::write || !std::is_const_v<typename View::element_type>);

}  // namespace detail

/// What an aclnn operator takes for a tensor: a view, a buffer, an AnyTensor, an optional one, or
/// std::nullopt.
template <Access access>
class TensorArgument {
 public:
  template <class View>
    requires detail::TypedViewFor<View, access> || std::same_as<View, AnyView<Ascend>>
  TensorArgument(const View& view) noexcept : view_{view} {}

  template <AclElement T>
  TensorArgument(DeviceBuffer<T, Ascend>& buffer) noexcept
      : view_{static_cast<const TensorView<T, Ascend>&>(buffer)} {}

  template <AclElement T>
    requires(access != Access::write)
  TensorArgument(const DeviceBuffer<T, Ascend>& buffer) noexcept
      : view_{static_cast<TensorView<const T, Ascend>>(buffer)} {}

  TensorArgument(const AnyTensor& tensor) : any_{std::make_shared<AnyTensor>(tensor)} {}
  TensorArgument(std::nullopt_t /*absent*/) noexcept {}

  template <class Given>
    requires std::convertible_to<const Given&, TensorArgument>
  TensorArgument(const std::optional<Given>& tensor)
      : TensorArgument{tensor ? TensorArgument{*tensor} : TensorArgument{std::nullopt}} {}

  [[nodiscard]] Operand<Ascend> operand(std::string_view name) const noexcept {
    if (any_) return {name, &any_->memory, access};
    return {name, view_ ? &*view_ : nullptr, access};
  }

  friend aclTensor* describe(detail::Descriptors& descriptors, const TensorArgument& argument) {
    if (argument.any_) return detail::describe(descriptors, *argument.any_);
    const auto& view = argument.view_;
    if (!view) return descriptors.no_tensor();
    return descriptors.tensor(detail::Place::of(view->native()), view->layout(), view->type());
  }

 private:
  std::optional<AnyView<Ascend>> view_;
  std::shared_ptr<const AnyTensor> any_;
};

}  // namespace cannpp::inline CANNPP_ABI::ascend
