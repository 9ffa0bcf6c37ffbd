#pragma once

#include <cannpp/backend/ascend/attributes.hpp>
#include <cannpp/backend/ascend/tensor_argument.hpp>

#include <aclnn/acl_meta.h>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

// From the C signature of a GetWorkspaceSize function to the C++ types of its arguments.
namespace cannpp::inline CANNPP_ABI::ascend {

/// The positions, from 0, of the tensors and tensor lists that an operator writes.
template <std::size_t... positions>
struct Writes {
  static constexpr std::size_t end = std::max({std::size_t{0}, (positions + 1)...});
};

namespace detail {

/// The default: an operator writes the tensors that its signature does not make const.
struct WritesNonConst : Writes<> {};

template <class Parameter, class Handle>
concept PointsTo = std::same_as<Parameter, Handle*> || std::same_as<Parameter, const Handle*>;

template <class Parameter>
concept TakesTensors = PointsTo<Parameter, aclTensor> || PointsTo<Parameter, aclTensorList>;

template <class Parameter, std::size_t position>
consteval bool is_written(WritesNonConst /*rule*/) {
  return TakesTensors<Parameter> && !std::is_const_v<std::remove_pointer_t<Parameter>>;
}

template <class Parameter, std::size_t position, std::size_t... written>
consteval bool is_written(Writes<written...> /*rule*/) {
  return ((position == written) || ...);
}

template <class Parameter, bool written>
consteval auto argument_for() {
  using View = TensorArgument<written ? Access::write : Access::read_in_place>;
  static_assert(!written || TakesTensors<Parameter>,
                "Writes<> names a parameter that is no tensor or tensor list");
  if constexpr (PointsTo<Parameter, aclTensor>) {
    return std::type_identity<View>{};
  } else if constexpr (PointsTo<Parameter, aclTensorList>) {
    return std::type_identity<List<View>>{};
  } else if constexpr (PointsTo<Parameter, aclScalar>) {
    return std::type_identity<Scalar>{};
  } else if constexpr (PointsTo<Parameter, aclScalarList>) {
    return std::type_identity<List<Scalar>>{};
  } else if constexpr (PointsTo<Parameter, aclIntArray>) {
    return std::type_identity<Array<std::int64_t>>{};
  } else if constexpr (PointsTo<Parameter, aclFloatArray>) {
    return std::type_identity<Array<float>>{};
  } else if constexpr (PointsTo<Parameter, aclBoolArray>) {
    return std::type_identity<Array<bool>>{};
  } else if constexpr (PointsTo<Parameter, char>) {
    return std::type_identity<Text>{};
  } else {
    static_assert(std::is_arithmetic_v<Parameter> || std::is_enum_v<Parameter>,
                  "this aclnn operator has a parameter that Aclnn cannot convert; use Stream::submit_native");
    return std::type_identity<Parameter>{};
  }
}

/// The arguments of one call, in the order of the C function.
template <class... Arguments>
struct ArgumentPack {
  ArgumentPack(Arguments... arguments) : values{std::move(arguments)...} {}

  std::tuple<Arguments...> values;
};

template <class Function>
struct Signature;

template <class... Parameters>
  requires(sizeof...(Parameters) > 2)
struct Signature<aclnnStatus (*)(Parameters...)> {
  static constexpr std::size_t arity = sizeof...(Parameters) - 2;

  template <std::size_t position>
  using Parameter = std::tuple_element_t<position, std::tuple<Parameters...>>;

  static constexpr bool ends_in_size_and_executor = std::is_same_v<Parameter<arity>, std::uint64_t*> &&
                                                    std::is_same_v<Parameter<arity + 1>, aclOpExecutor**>;
};

template <class Function>
concept GetWorkspaceSizeFunction = Signature<Function>::ends_in_size_and_executor;

template <class C, class Rule, std::size_t... position>
consteval auto pack_for(std::index_sequence<position...> /*positions*/) {
  constexpr std::array written{is_written<typename C::template Parameter<position>, position>(Rule{})...};
  static_assert((written[position] || ...),
                "this aclnn operator declares its outputs const: name their positions with ascend::Writes<>");
  static_assert(Rule::end <= C::arity, "Writes<> names a position that the operator does not have");
  return std::type_identity<
      ArgumentPack<typename decltype(argument_for<typename C::template Parameter<position>,
                                                  written[position]>())::type...>>{};
}

template <GetWorkspaceSizeFunction Function, class Rule>
using ArgumentsOf = typename decltype(pack_for<Signature<Function>, Rule>(
    std::make_index_sequence<Signature<Function>::arity>{}))::type;

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI::ascend
