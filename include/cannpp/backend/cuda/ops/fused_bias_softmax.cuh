#pragma once

#include <cannpp/backend/cuda/kernels/softmax.cuh>
#include <cannpp/backend/cuda/ops/planning.cuh>
#include <cannpp/ops/fused_bias_softmax.hpp>
#include <cannpp/ops/kernel.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <limits>
#include <optional>
#include <span>

namespace cannpp::inline CANNPP_ABI {
namespace gpu::detail {

/// A team along x, and the block's teams along y. Only the width decides, so no limit changes a result.
template <Real T>
dim3 softmax_block(std::size_t width) noexcept {
  constexpr unsigned small_teams_block = 128;
  constexpr unsigned piece_team = 256;
  const std::size_t threads = divide_up(width, logits_per_thread<T>);
  if (width > widest_whole_row) return {piece_team};
  if (threads > warp_lanes) return {static_cast<unsigned>(round_up(threads, warp_lanes))};
  const unsigned team = std::bit_ceil(static_cast<unsigned>(threads));
  return {team, small_teams_block / team};
}

/// In memory order, unless a bias would drop out of the L2 cache between its uses. Then the rows that share a
/// row of it come together, if they are long enough to be read efficiently on their own.
template <Real T>
Indexer<4> softmax_rows(const ArgsOf<FusedBiasSoftmax<T>, Cuda>& args, std::size_t cache_bytes) noexcept {
  constexpr std::size_t long_row_bytes = 1024;
  const auto tensors = FusedBiasSoftmax<T>::operands(args);
  const auto walk = walk_over(tensors, 1);
  if (extent(args.x, 0) * sizeof(T) < long_row_bytes) return Indexer<4>{walk.axes()};

  std::array<Walk<4>::Axis, max_rank> storage{};
  const std::span axes{storage.begin(), std::ranges::copy(walk.axes(), storage.begin()).out};
  for (const std::size_t bias : {1U, 2U}) {
    // As much again of x and of y passes through the cache meanwhile.
    if (tensors[bias].view == nullptr || tensors[bias].view->size_bytes() <= cache_bytes / 4) continue;
    auto front = axes.begin();
    for (auto axis = front; axis != axes.end(); ++axis) {
      if (axis->steps[bias] == 0) std::rotate(front++, axis, axis + 1);
    }
  }
  return Indexer<4>{axes};
}

template <Real T>
class SoftmaxKernel {
  using Op = FusedBiasSoftmax<T>;
  using Problem = SoftmaxProblem<T>;

 public:
  SoftmaxKernel(const PlanContext<Cuda>& context, const ArgsOf<Op, Cuda>& args)
      : SoftmaxKernel{context, args, softmax_block<T>(extent(args.x, 0)), args.x.size() / extent(args.x, 0)} {
  }

  [[nodiscard]] std::size_t workspace_size() const noexcept {
    return problem_.pieces_per_row == 1 ? 0 : (problem_.pieces + row_grid_.share.units) * sizeof(Mass);
  }

  [[nodiscard]] const Grid& grid() const noexcept { return grid_; }

  void launch(cudaStream_t stream, void* workspace) {
    if (problem_.pieces_per_row == 1) return softmax_(stream, grid_, problem_);
    problem_.piece_masses = static_cast<Mass*>(workspace);
    problem_.row_masses = problem_.piece_masses + problem_.pieces;
    problem_.stage = SoftmaxStage::measure;
    softmax_(stream, grid_, problem_);
    combine_masses_(stream, row_grid_, problem_);
    problem_.stage = SoftmaxStage::finish;
    softmax_(stream, grid_, problem_);
  }

 private:
  SoftmaxKernel(const PlanContext<Cuda>& context, const ArgsOf<Op, Cuda>& args, dim3 block, std::size_t rows)
      : softmax_{in_whole_packs(Op::operands(args)) ? preloaded<softmax_kernel<T, true>>()
                                                    : preloaded<softmax_kernel<T, false>>()},
        problem_{describe(context, args, block, rows)},
        grid_{divide_up(problem_.pieces, block.y), block, max_blocks(context)},
        row_grid_{rows, block, max_blocks(context)} {}

  static Problem describe(const PlanContext<Cuda>& context, const ArgsOf<Op, Cuda>& args, dim3 block,
                          std::size_t rows) noexcept {
    const std::size_t width = extent(args.x, 0);
    const std::size_t pieces_per_row = divide_up(width, std::size_t{block.x} * logits_per_thread<T>);
    return {
        .rows = softmax_rows<T>(args, context.backend.cache_bytes()),
        .x = args.x.data(),
        .bias1 = describe(args.bias1),
        .bias2 = describe(args.bias2),
        .y = args.y.data(),
        .width = width,
        .pieces = rows * pieces_per_row,
        .pieces_per_row = pieces_per_row,
        .row_of_piece = Divisor{pieces_per_row},
        .masked_scale = args.masked_rows == MaskedRows::zero ? 0 : std::numeric_limits<float>::quiet_NaN()};
  }

  static typename Problem::Bias describe(const std::optional<TensorView<const T, Cuda>>& bias) noexcept {
    if (!bias) return {nullptr, 0};
    return {bias->data(), static_cast<unsigned>(bias->layout().broadcast_stride(0))};
  }

  Launcher<Problem> softmax_;
  Launcher<Problem> combine_masses_ = preloaded<combine_masses_kernel<T>>();
  Problem problem_;
  Grid grid_;
  Grid row_grid_;
};

}  // namespace gpu::detail

template <Real T>
class Kernel<FusedBiasSoftmax<T>, Cuda> : public gpu::detail::SoftmaxKernel<T> {
  using gpu::detail::SoftmaxKernel<T>::SoftmaxKernel;
};

}  // namespace cannpp::inline CANNPP_ABI
