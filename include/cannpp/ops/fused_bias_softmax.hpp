#pragma once

#include <cannpp/core/at_run_time.hpp>
#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/core/masked_rows.hpp>
#include <cannpp/ops/checks.hpp>
#include <cannpp/runtime/operand.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <array>
#include <optional>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {

/// y = softmax((x + bias1) + bias2) over the last axis, computed in fp32. Each bias is optional and
/// broadcasts to the shape of x. y may be x.
template <Real T>
struct FusedBiasSoftmax {
  static constexpr std::string_view name = "FusedBiasSoftmax";

  template <Backend B>
  struct Args {
    TensorView<const T, B> x;
    std::optional<TensorView<const T, B>> bias1 = detail::at_run_time(std::nullopt);
    std::optional<TensorView<const T, B>> bias2 = detail::at_run_time(std::nullopt);
    TensorView<T, B> y;
    MaskedRows masked_rows = detail::at_run_time(MaskedRows::nan);
  };

  template <Backend B>
  static auto operands(const Args<B>& args) noexcept {
    return std::array{reads_in_place("x", args.x), reads("bias1", args.bias1), reads("bias2", args.bias2),
                      writes("y", args.y)};
  }

  template <Backend B>
  static void validate(const Args<B>& args) {
    const auto [x, bias1, bias2, y] = operands(args);
    require_rank(x, 1);
    require_same_shape(y, x);
    require_broadcast(bias1, x);
    require_broadcast(bias2, x);
    require_dense_rows(x);
    require_dense_or_repeated_rows(bias1);
    require_dense_or_repeated_rows(bias2);
    require_dense_rows(y);
  }
};

}  // namespace cannpp::inline CANNPP_ABI
