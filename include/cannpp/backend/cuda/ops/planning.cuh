#pragma once

#include <cannpp/backend/cuda/backend.cuh>
#include <cannpp/backend/cuda/kernels/pack.cuh>
#include <cannpp/backend/cuda/launch.cuh>
#include <cannpp/ops/kernel.hpp>
#include <cannpp/runtime/operand.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

/// A block runs on one multiprocessor, so a kernel of n blocks occupies no more than n.
inline std::size_t max_blocks(const PlanContext<Cuda>& context) noexcept {
  const std::uint32_t allowed = context.cores.vector_cores;
  return allowed < context.backend.properties().cores.vector_cores ? allowed : max_grid_blocks;
}

/// Null for a tensor that is absent or empty, whose pointer may be null and so must not move.
inline const Layout* layout_of(const Operand<Cuda>& tensor) noexcept {
  return tensor.view != nullptr && !tensor.view->empty() ? &tensor.view->layout() : nullptr;
}

/// Over all axes of the last tensor but its `inner_axes`.
template <std::size_t N>
Walk<N> walk_over(const std::array<Operand<Cuda>, N>& tensors, std::size_t inner_axes) noexcept {
  std::array<const Layout*, N> layouts{};
  std::ranges::transform(tensors, layouts.begin(), layout_of);
  return {layouts.back()->shape(), inner_axes, layouts};
}

/// Whether every row of every tensor is dense and consists of whole, aligned packs.
inline bool in_whole_packs(cannpp::detail::Operands<Cuda> tensors) noexcept {
  return std::ranges::all_of(tensors, [](const Operand<Cuda>& tensor) {
    const Layout* const layout = layout_of(tensor);
    if (layout == nullptr) return true;
    const auto items = static_cast<std::int64_t>(pack_bytes / tensor.view->type().size);
    for (std::size_t axis = 1; axis < layout->shape().size(); ++axis) {
      if (layout->broadcast_stride(axis) % items != 0) return false;
    }
    return layout->broadcast_stride(0) == 1 && layout->shape().from_back(0) % items == 0 &&
           reinterpret_cast<std::uintptr_t>(tensor.view->native()) % pack_bytes == 0;
  });
}

/// An axis counted from the back.
inline std::size_t extent(const AnyView<Cuda>& view, std::size_t axis) noexcept {
  return static_cast<std::size_t>(view.shape().from_back(axis));
}

/// A planned kernel of one launch and no workspace.
template <class Problem>
class SingleLaunch {
 public:
  SingleLaunch(Launcher<Problem> launcher, const Grid& grid, const Problem& problem) noexcept
      : launcher_{launcher}, grid_{grid}, problem_{problem} {}

  [[nodiscard]] static std::size_t workspace_size() noexcept { return 0; }
  [[nodiscard]] const Grid& grid() const noexcept { return grid_; }
  void launch(cudaStream_t stream, void* /*workspace*/) const { launcher_(stream, grid_, problem_); }

 private:
  Launcher<Problem> launcher_;
  Grid grid_;
  Problem problem_;
};

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
