#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/ops/checks.hpp>
#include <cannpp/runtime/operand.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <array>
#include <concepts>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {

/// The gradients of w = u·v on planes: gu = gw·conj(v) and gv = gw·conj(u). All ten tensors have one shape,
/// and any output may be one of the inputs.
template <std::same_as<float> T>
struct ComplexMulGrad {
  static constexpr std::string_view name = "ComplexMulGrad";

  template <Backend B>
  struct Args {
    TensorView<const T, B> gwr, gwi, ur, ui, vr, vi;
    TensorView<T, B> gur, gui, gvr, gvi;
  };

  template <Backend B>
  static auto operands(const Args<B>& args) noexcept {
    return std::array{reads_in_place("gwr", args.gwr), reads_in_place("gwi", args.gwi),
                      reads_in_place("ur", args.ur),   reads_in_place("ui", args.ui),
                      reads_in_place("vr", args.vr),   reads_in_place("vi", args.vi),
                      writes("gur", args.gur),         writes("gui", args.gui),
                      writes("gvr", args.gvr),         writes("gvi", args.gvi)};
  }

  template <Backend B>
  static void validate(const Args<B>& args) {
    const auto tensors = operands(args);
    require_rank(tensors.front(), 1);
    for (const Operand<B>& tensor : tensors) {
      require_same_shape(tensor, tensors.front());
      require_dense_rows(tensor);
    }
  }
};

}  // namespace cannpp::inline CANNPP_ABI
