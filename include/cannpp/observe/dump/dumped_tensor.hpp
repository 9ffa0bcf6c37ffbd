#pragma once

#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/shape.hpp>

#include <cstddef>
#include <source_location>
#include <span>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {

/// One argument of one call, as it was just before the call ran or just after. It lives only during the
/// callback.
struct DumpedTensor {
  std::size_t call;  ///< The dumped calls count from 0, in the order in which they were queued.
  std::string_view op;
  std::size_t position;  ///< Among the call's tensors. Names may repeat.
  std::string_view argument;
  bool output;  ///< Whether this is the state after the call.
  ElementType type;
  Shape shape;
  std::span<const std::byte> bytes;  ///< Row-major and without gaps, whatever the view's strides were.
  std::source_location where;

  /// An Error unless T is the element type.
  template <Element T>
  [[nodiscard]] std::span<const T> values(
      std::source_location caller = std::source_location::current()) const {
    detail::located({"DumpedTensor::values", caller}, [&] {
      if (type != element_type<T>) refuse("{} of {} has another element type", argument, op);
    });
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

}  // namespace cannpp::inline CANNPP_ABI
