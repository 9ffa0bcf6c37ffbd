#pragma once

#include <cannpp/core/element.hpp>

#include <acl/acl_rt.h>

#include <array>
#include <bit>
#include <cstddef>

namespace cannpp::inline CANNPP_ABI::ascend {

/// ACL_DT_UNDEFINED for a type that CANN does not know.
[[nodiscard]] constexpr aclDataType data_type(ElementType type) noexcept {
  constexpr aclDataType none = ACL_DT_UNDEFINED;
  const auto by_size = [&](const std::array<aclDataType, 5>& types) {  // Of 1, 2, 4, 8 and 16 bytes.
    const auto index = static_cast<std::size_t>(std::countr_zero(type.size));
    return std::has_single_bit(type.size) && index < types.size() ? types[index] : none;
  };
  switch (type.kind) {
    case ElementKind::boolean:
      return by_size({ACL_BOOL, none, none, none, none});
    case ElementKind::signed_integer:
      return by_size({ACL_INT8, ACL_INT16, ACL_INT32, ACL_INT64, none});
    case ElementKind::unsigned_integer:
      return by_size({ACL_UINT8, ACL_UINT16, ACL_UINT32, ACL_UINT64, none});
    case ElementKind::ieee_float:
      return by_size({none, ACL_FLOAT16, ACL_FLOAT, ACL_DOUBLE, none});
    case ElementKind::brain_float:
      return by_size({none, ACL_BF16, none, none, none});
    case ElementKind::complex:
      return by_size({none, none, none, ACL_COMPLEX64, ACL_COMPLEX128});
    case ElementKind::opaque:
      break;
  }
  return none;
}

/// An element type that aclnn has a name for.
template <class T>
concept AclElement = Element<T> && data_type(element_type<T>) != ACL_DT_UNDEFINED;

}  // namespace cannpp::inline CANNPP_ABI::ascend
