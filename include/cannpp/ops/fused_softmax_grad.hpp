#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/shape.hpp>
#include <cannpp/ops/checks.hpp>
#include <cannpp/runtime/operand.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <array>
#include <cstddef>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {

/// The gradient of attention's logits: g = grad_output·valuesᵀ and out = probs ⊙ (g − rowsum(probs ⊙ g)),
/// computed in fp32. out may be probs. D may be 0, which makes g zero.
template <Real T>
struct FusedSoftmaxGrad {
  static constexpr std::string_view name = "FusedSoftmaxGrad";

  template <Backend B>
  struct Args {
    TensorView<const T, B> probs;        ///< [.., Q, S]
    TensorView<const T, B> grad_output;  ///< [.., Q, D]
    TensorView<const T, B> values;       ///< [.., S, D]
    TensorView<T, B> out;                ///< [.., Q, S]
  };

  template <Backend B>
  static auto operands(const Args<B>& args) noexcept {
    return std::array{reads_in_place("probs", args.probs), reads("grad_output", args.grad_output),
                      reads("values", args.values), writes("out", args.out)};
  }

  template <Backend B>
  static void validate(const Args<B>& args) {
    const auto tensors = operands(args);
    const auto& [probs, grad_output, values, out] = tensors;
    require_rank(probs, 2);
    require_same_shape(out, probs);

    const std::size_t last = args.probs.rank() - 1;
    Shape expected = args.probs.shape();
    expected[last] = args.grad_output.shape().from_back(0);
    require_shape(grad_output, expected, args);
    expected[last - 1] = args.probs.shape()[last];
    require_shape(values, expected, args);

    for (const Operand<B>& tensor : tensors) require_dense_rows(tensor);
  }

 private:
  template <Backend B>
  static void require_shape(const Operand<B>& tensor, const Shape& expected, const Args<B>& args) {
    if (tensor.view->shape() == expected) return;
    refuse("{} has shape {}, but needs {} to go with probs of shape {}", tensor.name, tensor.view->shape(),
           expected, args.probs.shape());
  }
};

}  // namespace cannpp::inline CANNPP_ABI
