#pragma once

#include <cannpp/core/version.hpp>

#include <concepts>

namespace cannpp::inline CANNPP_ABI::detail {

template <class Signature>
class FunctionRef;

/// A parameter that takes any lambda without owning it, so that the function is compiled once for all of
/// them. C++26 has it as std::function_ref.
template <class Result, class... Parameters>
class FunctionRef<Result(Parameters...)> {
 public:
  template <std::invocable<Parameters...> Function>
  FunctionRef(const Function& function) noexcept
      : function_{&function}, call_{[](const void* erased, Parameters... arguments) {
          return static_cast<Result>((*static_cast<const Function*>(erased))(arguments...));
        }} {}

  Result operator()(Parameters... arguments) const { return call_(function_, arguments...); }

 private:
  const void* function_;
  Result (*call_)(const void*, Parameters...);
};

}  // namespace cannpp::inline CANNPP_ABI::detail
