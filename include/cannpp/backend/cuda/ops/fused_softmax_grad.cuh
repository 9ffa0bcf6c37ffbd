#pragma once

#include <cannpp/backend/cuda/kernels/softmax_grad.cuh>
#include <cannpp/backend/cuda/ops/planning.cuh>
#include <cannpp/ops/fused_softmax_grad.hpp>
#include <cannpp/ops/kernel.hpp>

#include <algorithm>
#include <cstddef>

namespace cannpp::inline CANNPP_ABI {
namespace gpu::detail {

template <Element T>
Matrices<T> matrices_of(const TensorView<T, Cuda>& view) noexcept {
  return {view.data(), view.empty() ? 0 : static_cast<std::size_t>(view.layout().broadcast_stride(1))};
}

template <Real T>
SingleLaunch<SoftmaxGradProblem<T>> plan_softmax_grad(const PlanContext<Cuda>& context,
                                                      const ArgsOf<FusedSoftmaxGrad<T>, Cuda>& args) {
  const auto tensors = FusedSoftmaxGrad<T>::operands(args);
  const std::size_t queries = extent(args.out, 1);
  const std::size_t keys = extent(args.out, 0);
  const std::size_t strips_per_head = divide_up(queries, tile_queries);
  const std::size_t strips = args.out.size() / (queries * keys) * strips_per_head;

  // Only the number of keys shapes the block, so no limit changes a result.
  const std::size_t tiles = divide_up(keys, tile_keys);
  const std::size_t chunks = divide_up(tiles, max_strip_warps);
  const auto warps = static_cast<unsigned>(divide_up(tiles, chunks));

  // With work to spare a block takes several strips, and finds their head's values in its own cache.
  const std::size_t plenty = std::size_t{32} * context.cores.vector_cores;
  Grid grid{strips, {warp_lanes, warps}, max_blocks(context), std::clamp<std::size_t>(strips / plenty, 1, 4)};
  grid.shared_bytes = warps * TileProduct<T>::shared_bytes_per_warp;

  return {in_whole_packs(tensors) ? preloaded<softmax_grad_kernel<T, true>>()
                                  : preloaded<softmax_grad_kernel<T, false>>(),
          grid,
          {.heads = Indexer<4>{walk_over(tensors, 2).axes()},
           .probs = matrices_of(args.probs),
           .grad_output = matrices_of(args.grad_output),
           .values = matrices_of(args.values),
           .out = matrices_of(args.out),
           .queries = queries,
           .keys = keys,
           .depth = extent(args.values, 0),
           .chunks = chunks,
           .head_of_strip = Divisor{strips_per_head}}};
}

}  // namespace gpu::detail

template <Real T>
class Kernel<FusedSoftmaxGrad<T>, Cuda>
    : public gpu::detail::SingleLaunch<gpu::detail::SoftmaxGradProblem<T>> {
 public:
  Kernel(const PlanContext<Cuda>& context, const ArgsOf<FusedSoftmaxGrad<T>, Cuda>& args)
      : gpu::detail::SingleLaunch<gpu::detail::SoftmaxGradProblem<T>>{
            gpu::detail::plan_softmax_grad<T>(context, args)} {}
};

}  // namespace cannpp::inline CANNPP_ABI
