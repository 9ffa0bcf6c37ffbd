#pragma once

#include <cannpp/backend/ascend/data_type.hpp>
#include <cannpp/backend/ascend/descriptors.hpp>
#include <cannpp/core/element.hpp>

#include <array>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <valarray>
#include <vector>

// The host values that an aclnn operator takes. Each keeps a copy, since an executor may have to plan again,
// and std::nullopt stands for one that the operator lets its caller leave out.
namespace cannpp::inline CANNPP_ABI::ascend {

/// An aclScalar of the value's own type.
class Scalar {
 public:
  template <AclElement T>
  Scalar(T value) noexcept : Scalar{&value, element_type<T>} {}

  Scalar(const void* value, ElementType type) noexcept : type_{data_type(type)} {
    if (type_ != ACL_DT_UNDEFINED) std::memcpy(bytes_.data(), value, type.size);
  }

  Scalar(std::nullopt_t /*absent*/) noexcept {}

  template <AclElement T>
  Scalar(const std::optional<T>& value) noexcept : Scalar{value ? Scalar{*value} : Scalar{std::nullopt}} {}

  friend aclScalar* describe(detail::Descriptors& descriptors, const Scalar& scalar) {
    return scalar.type_ != ACL_DT_UNDEFINED ? descriptors.scalar(scalar.bytes_.data(), scalar.type_)
                                            : nullptr;
  }

 private:
  alignas(std::complex<double>) std::array<std::byte, sizeof(std::complex<double>)> bytes_{};
  aclDataType type_ = ACL_DT_UNDEFINED;
};

/// An aclIntArray, aclFloatArray or aclBoolArray, from a braced list or a range.
template <class T>
class Array {
 public:
  Array(std::initializer_list<T> values) : values_{values} {}
  Array(std::nullopt_t /*absent*/) noexcept {}

  template <std::ranges::sized_range Range>
    requires requires(std::ranges::range_value_t<Range> value) { T{value}; } ||
             (std::same_as<T, std::int64_t> && std::integral<std::ranges::range_value_t<Range>>)
  Array(const Range& values) : values_{std::in_place, std::ranges::size(values)} {
    std::size_t index = 0;
    for (const auto value : values) (*values_)[index++] = static_cast<T>(value);
  }

  friend auto* describe(detail::Descriptors& descriptors, const Array& array) {
    const auto& values = array.values_;
    return values ? descriptors.array(std::begin(*values), values->size()) : nullptr;
  }

 private:
  std::optional<std::valarray<T>> values_;  // Unlike a vector, contiguous for bool too.
};

/// A C string. A null pointer leaves it out, as in C.
class Text {
 public:
  template <std::convertible_to<std::string_view> String>
    requires(!std::is_null_pointer_v<String>)
  Text(const String& text) {
    if constexpr (std::is_pointer_v<String>) {
      if (text == nullptr) return;
    }
    text_.emplace(text);
  }

  Text(std::nullopt_t /*absent*/) noexcept {}

  // Some operators declare their strings without const, but none writes to them.
  friend char* describe(detail::Descriptors& /*descriptors*/, const Text& text) noexcept {
    return text.text_ ? const_cast<char*>(text.text_->c_str()) : nullptr;
  }

 private:
  std::optional<std::string> text_;
};

/// An aclTensorList or aclScalarList, from a braced list or a range.
template <class Member>
class List {
 public:
  List(std::initializer_list<Member> members) : members_(members) {}
  List(std::nullopt_t /*absent*/) noexcept : absent_{true} {}

  template <std::ranges::input_range Range>
    requires std::convertible_to<std::ranges::range_reference_t<const Range>, Member>
  List(const Range& members) : members_(std::ranges::begin(members), std::ranges::end(members)) {}

  [[nodiscard]] std::span<const Member> members() const noexcept { return members_; }

  friend auto* describe(detail::Descriptors& descriptors, const List& list) {
    std::vector<decltype(describe(descriptors, std::declval<const Member&>()))> handles;
    for (const Member& member : list.members()) {
      handles.push_back(describe(descriptors, member));
      if (handles.back() == nullptr) refuse("member {} of a list is left out", handles.size() - 1);
    }
    return list.absent_ ? nullptr : descriptors.list(handles);
  }

 private:
  std::vector<Member> members_;
  bool absent_ = false;
};

}  // namespace cannpp::inline CANNPP_ABI::ascend
