#pragma once

#include <cannpp/backend/cpu/ops/vector_kernel.hpp>
#include <cannpp/ops/fused_softmax_grad.hpp>
#include <cannpp/ops/kernel.hpp>

#include <cstddef>

namespace cannpp::inline CANNPP_ABI {

template <Real T>
class Kernel<FusedSoftmaxGrad<T>, Cpu>
    : public cpu::detail::VectorKernel<cpu::detail::SoftmaxGradProblem<T>> {
  using Op = FusedSoftmaxGrad<T>;
  using Problem = cpu::detail::SoftmaxGradProblem<T>;

 public:
  Kernel(const PlanContext<Cpu>& context, const ArgsOf<Op, Cpu>& args)
      : cpu::detail::VectorKernel<Problem>{[&] { return describe(context.backend, args); }} {
    const Problem& problem = this->body.problem;
    const std::size_t threads = context.cores.vector_cores;
    const std::size_t heads = args.out.size() / (problem.queries * problem.keys);
    const double block_nanoseconds = static_cast<double>(Problem::block_rows * problem.padded_keys()) *
                                     (0.06 + 0.008 * static_cast<double>(problem.depth));
    // With heads to spare, no two threads need to transpose the same one, and single queries fill groups.
    const std::size_t together = problem.queries == 1 ? cpu::detail::group : problem.blocks_per_head();
    const std::size_t granule = heads >= 8 * threads ? together : 1;
    this->split = cpu::Job::split(heads * problem.blocks_per_head(), block_nanoseconds, threads, granule);
    this->workspace_bytes = this->split.lanes * problem.scratch_floats() * sizeof(float);
    this->body.solve =
        cpu::detail::with_target<T>(context.backend.instruction_set(), [&]<class Target>(Target) {
          if (problem.queries > cpu::detail::group || problem.depth == 0)
            return Target::template softmax_grad<T>;
          if (problem.queries == 1) return Target::template few_rows_softmax_grad<T, 1>;
          return Target::template few_rows_softmax_grad<T, cpu::detail::group>;
        });
  }

 private:
  static Problem describe(const Cpu& backend, const ArgsOf<Op, Cpu>& args) noexcept {
    const auto extent = [](const AnyView<Cpu>& view, std::size_t axis) {
      return static_cast<std::size_t>(view.shape().from_back(axis));
    };
    // With D = 0 two inputs are empty, and may have a null pointer that must not be moved.
    const Layout* const grad_output = args.grad_output.empty() ? nullptr : &args.grad_output.layout();
    const Layout* const values = args.values.empty() ? nullptr : &args.values.layout();
    const auto row_stride = [](const Layout* layout) {
      return layout != nullptr ? static_cast<std::size_t>(layout->broadcast_stride(1)) : 0;
    };
    return {.heads = {args.out.shape(), 2, {&args.probs.layout(), grad_output, values, &args.out.layout()}},
            .row_strides = {row_stride(&args.probs.layout()), row_stride(grad_output), row_stride(values),
                            row_stride(&args.out.layout())},
            .probs = args.probs.data(),
            .grad_output = args.grad_output.data(),
            .values = args.values.data(),
            .out = args.out.data(),
            .queries = extent(args.out, 1),
            .keys = extent(args.out, 0),
            .depth = extent(args.values, 0),
            .bypass_cache = cpu::detail::should_bypass_cache(backend, Op::operands(args))};
  }
};

}  // namespace cannpp::inline CANNPP_ABI
