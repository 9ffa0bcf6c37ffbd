#pragma once

#include <cannpp/core/backend.hpp>

#include <concepts>
#include <optional>
#include <string_view>
#include <type_traits>

namespace cannpp::inline CANNPP_ABI::detail {

/// A range in the profiler of a backend's runtime, from construction to destruction. `wanted` says whether
/// the backend knows that profiler to be running. `mark` gets no stream while that is being captured. Any
/// thread may call, with the device bound.
template <class Range, class B>
concept NativeRangeOf = std::constructible_from<Range, std::string_view> &&
                        requires(std::string_view label, std::optional<typename B::NativeStream> stream) {
                          { Range::wanted() } -> std::same_as<bool>;
                          Range::mark(label, stream);
                        };

/// For a backend whose runtime has no profiler.
struct NoNativeRange {
  explicit NoNativeRange(std::string_view /*label*/) noexcept {}
  static bool wanted() noexcept { return false; }

  template <class Native>
  static void mark(std::string_view /*label*/, std::optional<Native> /*stream*/) noexcept {}
};

template <Backend B>
struct NativeRanges {
  using Range = NoNativeRange;
};

/// A backend declares the class `NativeRange`, and defines it in a header of its own. Since every file that
/// knows the backend sees the declaration, none can compile a range without it.
template <Backend B>
  requires requires { typename B::NativeRange; }
struct NativeRanges<B> {
  static constexpr bool defined = requires { sizeof(typename B::NativeRange); };
  static_assert(defined,
                "this backend passes ranges on to its own profiler: include <cannpp/BACKEND/profiler.hpp>");
  using Range =
      std::conditional_t<defined, typename B::NativeRange, NoNativeRange>;  // Spares further errors.
  static_assert(NativeRangeOf<Range, B>);
};

}  // namespace cannpp::inline CANNPP_ABI::detail
