#pragma once

#include <cannpp/backend/ascend/ops/attention_shapes.hpp>
#include <cannpp/backend/ascend/route.hpp>
#include <cannpp/ops/fused_softmax_grad.hpp>

#include <aclnnop/aclnn_batch_matmul.h>
#include <aclnnop/aclnn_fill_scalar.h>
#include <aclnnop/aclnn_softmax_backward.h>

#include <concepts>
#include <cstdint>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

template <Real T>
struct Recipe<FusedSoftmaxGrad<T>> {
  using Args = ArgsOf<FusedSoftmaxGrad<T>, Ascend>;

  static void stock(Program& program, const Args& args) {
    const Shape& shape = args.probs.shape();
    const auto [batch, q, s, d] = sizes(args);
    const Tensor g = program.temporary(element_type<float>, shape);
    if (d == 0) {
      program.add<aclnnInplaceFillScalarGetWorkspaceSize, aclnnInplaceFillScalar>(g, Scalar{0.0F});
    } else {
      constexpr std::int8_t keep_fp32 = 0;  // The other modes of the cube unit drop 13 bits.
      const Tensor rows = dense_fp32(program, args.grad_output).reshaped({batch, q, d});
      Tensor columns = dense_fp32(program, args.values);
      columns.layout = Layout{{batch, d, s}, {s * d, 1, d}};
      program.add<aclnnBatchMatMulGetWorkspaceSize, aclnnBatchMatMul>(rows, columns,
                                                                      g.reshaped({batch, q, s}), keep_fp32);
    }
    const Tensor probs = dense_fp32(program, args.probs);
    program.add<aclnnSoftmaxBackwardGetWorkspaceSize, aclnnSoftmaxBackward>(g, probs, std::int64_t{-1},
                                                                            Tensor{args.out});
  }

  static Obstacle obstacle(const CustomContext& context, const Args& args) {
    const auto [batch, q, s, d] = sizes(args);
    if (context.cores.cube_cores < 24 || context.cores.vector_cores < 48) {
      return "it always takes 24 cube and 48 vector cores, which is more than it may have";
    }
    if (d == 0) return "D is 0";
    if constexpr (std::same_as<T, bfloat16>) {
      if (s > 8192) return "bf16 rows are wider than 8192";
      if (s != padded<T>(s)) return "it misplaces bf16 rows whose width is no multiple of 16";
      if (q == s) return "its bf16 results are reported corrupt when Q equals S";
      if (!context.required)
        return "it holds bf16 gradients in fp16, which loses the small and the large ones";
    } else {
      // fp16 values are on the chip twice: as they come, and widened.
      constexpr std::int64_t bytes_per_value = std::same_as<T, float> ? 4 : 6;
      if (s * padded<T>(d) * bytes_per_value > 147'456) return "values does not fit on the chip";
    }
    const Obstacle obstacle = obstacle_in({args.probs, args.grad_output, args.values, args.out});
    return obstacle.empty() ? obstacle_in_logits<T>(args.probs.shape()) : obstacle;
  }

  static void custom(Program& program, const CustomOperator& custom, const Args& args) {
    custom.add_to(program, with_four_axes(args.probs), with_four_axes(args.grad_output),
                  with_four_axes(args.values), with_four_axes(args.out));
  }

 private:
  struct Sizes {
    std::int64_t batch, q, s, d;
  };

  static Sizes sizes(const Args& args) noexcept {
    const Shape& probs = args.probs.shape();
    return {outer_size(probs, 2), probs.from_back(1), probs.from_back(0), args.values.shape().from_back(0)};
  }

  static Tensor dense_fp32(Program& program, const Tensor& tensor) {
    return std::same_as<T, float> && tensor.layout.contiguous() ? tensor : program.add_widened(tensor);
  }
};

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
