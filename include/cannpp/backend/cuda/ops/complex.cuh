#pragma once

#include <cannpp/backend/cuda/kernels/complex.cuh>
#include <cannpp/backend/cuda/ops/planning.cuh>
#include <cannpp/ops/complex_mul.hpp>
#include <cannpp/ops/complex_mul_grad.hpp>
#include <cannpp/ops/kernel.hpp>

#include <complex>
#include <concepts>
#include <cstddef>

namespace cannpp::inline CANNPP_ABI {
namespace gpu::detail {

/// For an Op that lists its inputs first and its outputs last.
template <class Op, std::size_t Inputs, std::size_t Outputs>
class ComplexKernel : public SingleLaunch<ComplexProblem<Inputs, Outputs>> {
  using Problem = ComplexProblem<Inputs, Outputs>;

 public:
  ComplexKernel(const PlanContext<Cuda>& context, const ArgsOf<Op, Cuda>& args)
      : SingleLaunch<Problem>{plan(context, args)} {}

 private:
  static SingleLaunch<Problem> plan(const PlanContext<Cuda>& context, const ArgsOf<Op, Cuda>& args) {
    const auto tensors = Op::operands(args);
    const auto walk = walk_over(tensors, 0);
    const auto& run = walk.axes().front();
    const std::size_t run_floats = run.extent * Problem::floats_per_element;
    const std::size_t packs_per_run = divide_up(run_floats, Floats::size);
    Problem problem{.runs = Indexer<Inputs + Outputs>{walk.axes().subspan(1)},
                    .packs_per_run = Divisor{packs_per_run},
                    .run_floats = run_floats,
                    .packs = tensors.back().view->size() / run.extent * packs_per_run};
    if constexpr (requires { args.conjugate_v; }) problem.conjugate_v = args.conjugate_v;
    for (std::size_t k = 0; k < Inputs; ++k) {
      problem.repeats[k] = run.steps[k] == 0;
      problem.inputs[k] = static_cast<const float*>(tensors[k].view->native());
    }
    for (std::size_t k = 0; k < Outputs; ++k) {
      problem.outputs[k] = static_cast<float*>(tensors[Inputs + k].view->native());
    }
    const Grid grid{divide_up(problem.packs, Problem::threads), Problem::threads, max_blocks(context)};
    return {preloaded<complex_kernel<Inputs, Outputs>>(), grid, problem};
  }
};

}  // namespace gpu::detail

// Partial specialisations, so that a file compiles only the ones that it uses.

template <std::same_as<std::complex<float>> T>
class Kernel<ComplexMul<T>, Cuda> : public gpu::detail::ComplexKernel<ComplexMul<T>, 2, 1> {
  using gpu::detail::ComplexKernel<ComplexMul<T>, 2, 1>::ComplexKernel;
};

template <std::same_as<float> T>
class Kernel<ComplexMul<T>, Cuda> : public gpu::detail::ComplexKernel<ComplexMul<T>, 4, 2> {
  using gpu::detail::ComplexKernel<ComplexMul<T>, 4, 2>::ComplexKernel;
};

template <class T>
class Kernel<ComplexMulGrad<T>, Cuda> : public gpu::detail::ComplexKernel<ComplexMulGrad<T>, 6, 4> {
  using gpu::detail::ComplexKernel<ComplexMulGrad<T>, 6, 4>::ComplexKernel;
};

}  // namespace cannpp::inline CANNPP_ABI
