#pragma once

#include <cannpp/backend/cpu/ops/vector_kernel.hpp>
#include <cannpp/ops/fused_bias_softmax.hpp>
#include <cannpp/ops/kernel.hpp>

#include <algorithm>
#include <cstddef>
#include <limits>

namespace cannpp::inline CANNPP_ABI {

template <Real T>
class Kernel<FusedBiasSoftmax<T>, Cpu> : public cpu::detail::VectorKernel<cpu::detail::SoftmaxProblem<T>> {
  using Op = FusedBiasSoftmax<T>;
  using Problem = cpu::detail::SoftmaxProblem<T>;

 public:
  Kernel(const PlanContext<Cpu>& context, const ArgsOf<Op, Cpu>& args)
      : cpu::detail::VectorKernel<Problem>{[&] { return describe(context.backend, args); }} {
    if (this->body.problem.width <= longest_cached_row) {
      plan_rows(context);
    } else {
      plan_segments(context);
    }
  }

 private:
  /// The logits of such a row still fit a second-level cache.
  static constexpr std::size_t longest_cached_row = std::size_t{1} << 18;
  static constexpr std::size_t max_segments = 256;
  static constexpr double nanoseconds_per_element = 0.16;
  static constexpr double nanoseconds_per_row = 2;

  static Problem describe(const Cpu& backend, const ArgsOf<Op, Cpu>& args) noexcept {
    // A lone bias goes first, so that the kernel can stop at the first gap.
    const auto& first = args.bias1 ? args.bias1 : args.bias2;
    const TensorView<const T, Cpu>* const biases[] = {first ? &*first : nullptr,
                                                      args.bias1 && args.bias2 ? &*args.bias2 : nullptr};
    const auto layout = [&](std::size_t k) { return biases[k] ? &biases[k]->layout() : nullptr; };
    const auto width = static_cast<std::size_t>(args.x.shape().from_back(0));
    const auto bias = [&](std::size_t k) -> typename Problem::Bias {
      if (biases[k] == nullptr) return {nullptr, true, false};
      const bool repeated = biases[k]->layout().broadcast_stride(0) == 0;
      return {biases[k]->data(), repeated,
              !repeated && biases[k]->size_bytes() > backend.machine().cache_bytes / 8};
    };
    return {
        .rows = {args.x.shape(), 1, {&args.x.layout(), layout(0), layout(1), &args.y.layout()}},
        .x = args.x.data(),
        .biases = {bias(0), bias(1)},
        .y = args.y.data(),
        .row_count = args.x.size() / width,
        .width = width,
        .masked_scale = args.masked_rows == MaskedRows::zero ? 0 : std::numeric_limits<float>::quiet_NaN(),
        .bypass_cache = cpu::detail::should_bypass_cache(backend, Op::operands(args))};
  }

  /// The two kernels sum in different orders, so the choice must not depend on the other extents.
  static bool is_narrow(std::size_t width, cpu::InstructionSet set) noexcept {
    using enum cpu::InstructionSet;
    const std::size_t lanes = set == avx512 || set == avx512_bf16 ? 16 : set == avx2 ? 8 : 4;
    return width <= std::min(Problem::widest_narrow_row, Problem::most_narrow_vectors * lanes);
  }

  void plan_rows(const PlanContext<Cpu>& context) {
    using cpu::detail::group;
    Problem& problem = this->body.problem;
    const bool narrow = is_narrow(problem.width, context.backend.instruction_set());
    if (narrow) problem.batch_rows = std::max(problem.batch_rows / group * group, group);
    const std::size_t pitch = cpu::round_up(problem.width, cpu::detail::max_lanes);
    this->split = cpu::Job::split(problem.row_count,
                                  nanoseconds_per_row + static_cast<double>(pitch) * nanoseconds_per_element,
                                  context.cores.vector_cores, problem.batch_rows);
    if (problem.width > Problem::tile) {
      this->workspace_bytes = this->split.lanes * 2 * Problem::buffer_floats(problem.width) * sizeof(float);
    }
    this->body.solve =
        cpu::detail::with_target<T>(context.backend.instruction_set(), [&]<class Target>(Target) {
          return narrow ? Target::template narrow_softmax<T> : Target::template softmax<T>;
        });
  }

  /// The segments follow from the width alone, so the bits do not depend on the threads.
  void plan_segments(const PlanContext<Cpu>& context) {
    Problem& problem = this->body.problem;
    problem.segment_width = cpu::round_up(cpu::divide_up(problem.width, max_segments), 16 * Problem::tile);
    problem.wave_rows = std::min<std::size_t>(problem.row_count, context.cores.vector_cores);
    const std::size_t units = problem.wave_rows * cpu::divide_up(problem.width, problem.segment_width);
    this->split = cpu::Job::split(units, static_cast<double>(problem.segment_width) * nanoseconds_per_element,
                                  context.cores.vector_cores);
    this->split.steps = 2 * cpu::divide_up(problem.row_count, problem.wave_rows);
    this->workspace_bytes = units * sizeof(typename Problem::Partial);
    this->body.solve =
        cpu::detail::with_target<T>(context.backend.instruction_set(),
                                    []<class Target>(Target) { return Target::template long_softmax<T>; });
  }
};

}  // namespace cannpp::inline CANNPP_ABI
