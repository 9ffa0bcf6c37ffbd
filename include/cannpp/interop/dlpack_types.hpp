#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>

#include <dlpack/dlpack.h>

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <memory>
#include <span>

#if !defined(DLPACK_MAJOR_VERSION) || DLPACK_MAJOR_VERSION != 1
#error \
    "cannpp needs DLPack 1.x. If another library brings an older header, include <cannpp/dlpack.hpp> first."
#endif

namespace cannpp::inline CANNPP_ABI {

/// A backend that lists the DLDeviceType values of the memory that it can use. It exports with the first.
template <class B>
concept SpeaksDlpack =
    Backend<B> && std::convertible_to<decltype((B::dlpack_device_types)), std::span<const int>>;

/// DLPack's present form, or the one before 1.0, which has no version and cannot say that it is read-only.
template <class Managed>
concept ManagedTensor =
    std::same_as<Managed, DLManagedTensorVersioned> || std::same_as<Managed, DLManagedTensor>;

struct DlpackDeleter {
  void operator()(ManagedTensor auto* tensor) const noexcept {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

/// Owns a DLPack tensor, until `release()` hands it to its consumer.
template <ManagedTensor Managed = DLManagedTensorVersioned>
using DlpackPtr = std::unique_ptr<Managed, DlpackDeleter>;

namespace detail {

/// DLPack gives such memory device number 0, whichever device uses it.
constexpr bool belongs_to_no_device(int type) noexcept {
  return type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost || type == kDLCUDAManaged;
}

/// The element types that both sides know. Sizes are powers of two.
struct DlpackKind {
  DLDataTypeCode code;
  ElementKind kind;
  std::uint32_t least_bytes, most_bytes;

  [[nodiscard]] bool comes_in(std::uint32_t bytes) const noexcept {
    return std::has_single_bit(bytes) && bytes >= least_bytes && bytes <= most_bytes;
  }
};

inline constexpr std::array dlpack_kinds{
    DlpackKind{kDLBool, ElementKind::boolean, 1, 1},
    DlpackKind{kDLInt, ElementKind::signed_integer, 1, 8},
    DlpackKind{kDLUInt, ElementKind::unsigned_integer, 1, 8},
    DlpackKind{kDLFloat, ElementKind::ieee_float, 2, 8},
    DlpackKind{kDLBfloat, ElementKind::brain_float, 2, 2},
    DlpackKind{kDLComplex, ElementKind::complex, 8, 16},
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
