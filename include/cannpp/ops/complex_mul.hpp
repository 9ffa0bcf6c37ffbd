#pragma once

#include <cannpp/core/at_run_time.hpp>
#include <cannpp/core/backend.hpp>
#include <cannpp/ops/checks.hpp>
#include <cannpp/runtime/operand.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <array>
#include <complex>
#include <concepts>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {

/// w = u·v, or u·conj(v), element by element. u and v broadcast to the shape of w, and either may be w
/// itself.
template <class T>
  requires std::same_as<T, float> || std::same_as<T, std::complex<float>>
struct ComplexMul;

/// On separate real and imaginary planes.
template <>
struct ComplexMul<float> {
  static constexpr std::string_view name = "ComplexMul";

  template <Backend B>
  struct Args {
    TensorView<const float, B> ur, ui, vr, vi;
    TensorView<float, B> wr, wi;
    bool conjugate_v = detail::at_run_time(false);
  };

  template <Backend B>
  static auto operands(const Args<B>& args) noexcept {
    return std::array{reads_in_place("ur", args.ur), reads_in_place("ui", args.ui),
                      reads_in_place("vr", args.vr), reads_in_place("vi", args.vi),
                      writes("wr", args.wr),         writes("wi", args.wi)};
  }

  template <Backend B>
  static void validate(const Args<B>& args) {
    const auto [ur, ui, vr, vi, wr, wi] = operands(args);
    require_rank(wr, 1);
    require_same_shape(ui, ur);
    require_same_shape(vi, vr);
    require_same_shape(wi, wr);
    require_broadcast(ur, wr);
    require_broadcast(vr, wr);
    for (const auto& input : {ur, ui, vr, vi}) require_dense_or_repeated_rows(input);
    require_dense_rows(wr);
    require_dense_rows(wi);
  }
};

/// On interleaved data, as FFT libraries produce it.
template <>
struct ComplexMul<std::complex<float>> {
  static constexpr std::string_view name = "ComplexMul";

  template <Backend B>
  struct Args {
    TensorView<const std::complex<float>, B> u, v;
    TensorView<std::complex<float>, B> w;
    bool conjugate_v = detail::at_run_time(false);
  };

  template <Backend B>
  static auto operands(const Args<B>& args) noexcept {
    return std::array{reads_in_place("u", args.u), reads_in_place("v", args.v), writes("w", args.w)};
  }

  template <Backend B>
  static void validate(const Args<B>& args) {
    const auto [u, v, w] = operands(args);
    require_rank(w, 1);
    for (const auto& input : {u, v}) {
      require_broadcast(input, w);
      require_dense_or_repeated_rows(input);
    }
    require_dense_rows(w);
  }
};

}  // namespace cannpp::inline CANNPP_ABI
