#pragma once

#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/layout.hpp>
#include <cannpp/interop/dlpack_types.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

namespace cannpp::inline CANNPP_ABI {
namespace detail {

template <SpeaksDlpack B>
void check_home(DLDevice home, int device) {
  const int type = home.device_type;
  if (std::ranges::count(B::dlpack_device_types, type) == 0) {
    refuse("the tensor has DLDeviceType {}, but {} needs {}", type, std::string_view{B::name},
           B::dlpack_device_types[0]);
  }
  if (!belongs_to_no_device(type) && home.device_id != device) {
    refuse("the tensor is on device {}, not on device {}", home.device_id, device);
  }
}

inline ElementType element_type_of(DLDataType type) {
  for (const DlpackKind& known : dlpack_kinds) {
    if (known.code == type.code && type.lanes == 1 && type.bits % 8 == 0 && known.comes_in(type.bits / 8U)) {
      return {known.kind, type.bits / 8U};
    }
  }
  refuse("no element type has DLDataTypeCode {}, {} bits and {} lanes", type.code, type.bits, type.lanes);
}

inline Layout layout_of(const DLTensor& tensor) {
  if (tensor.ndim < 0 || std::cmp_greater(tensor.ndim, max_rank)) {
    refuse("the tensor has {} axes, but a view has 0 to {}", tensor.ndim, max_rank);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) refuse("the tensor has {} axes and no shape", tensor.ndim);
  Shape shape;
  for (int axis = 0; axis < tensor.ndim; ++axis) shape.push_back(tensor.shape[axis]);
  const Layout dense{shape};
  if (tensor.strides == nullptr || dense.size() == 0) return dense;

  // Producers leave anything in a stride that is never taken, a negative number included.
  Shape strides = dense.strides();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) strides[axis] = tensor.strides[axis];
  }
  return {shape, strides};
}

inline void* first_element(const DLTensor& tensor) {
  if (tensor.data == nullptr) return nullptr;
  if (tensor.byte_offset > PTRDIFF_MAX) refuse("the byte offset {} overflows", tensor.byte_offset);
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

}  // namespace detail

/// A view of another library's tensor, whose earlier work must be over or ordered before the view's.
///
/// It takes the tensor over, also when it throws. The deleter runs once the last view and the work queued on
/// it are gone, on a thread that is calling the library, and never on a stream's own.
template <SpeaksDlpack B, ManagedTensor Managed>
[[nodiscard]] AnyView<B> from_dlpack(const Device<B>& device, Managed* managed,
                                     Where where = Where::current()) {
  const CallSite site{"from_dlpack", where};
  return detail::located(site, [&] {
    if (managed == nullptr) refuse("the tensor is null");
    const std::shared_ptr<const void> owner = DlpackPtr<Managed>{managed};
    bool read_only = false;
    if constexpr (std::same_as<Managed, DLManagedTensorVersioned>) {
      if (const auto [major, minor] = managed->version; major != DLPACK_MAJOR_VERSION) {
        refuse("the tensor is of DLPack {}.{}, but only {}.x is known", major, minor, DLPACK_MAJOR_VERSION);
      }
      read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
    }
    const DLTensor& tensor = managed->dl_tensor;
    detail::check_home<B>(tensor.device, detail::Internals::of(device, "device", site)->id);
    const AnyView<B> view =
        AnyView<B>::borrow(device, detail::first_element(tensor), detail::element_type_of(tensor.dtype),
                           detail::layout_of(tensor), owner, where);
    return read_only ? view.read_only() : view;
  });
}

/// The same for a tensor that must hold T. A read-only one needs a const T.
template <Element T, SpeaksDlpack B, ManagedTensor Managed>
[[nodiscard]] TensorView<T, B> from_dlpack(const Device<B>& device, Managed* managed,
                                           Where where = Where::current()) {
  return detail::typed<T>(from_dlpack(device, managed, where), {"from_dlpack", where});
}

}  // namespace cannpp::inline CANNPP_ABI
