#pragma once

#include <cannpp/backend/cpu/ops/vector_kernel.hpp>
#include <cannpp/ops/complex_mul.hpp>
#include <cannpp/ops/complex_mul_grad.hpp>
#include <cannpp/ops/kernel.hpp>

#include <array>
#include <complex>
#include <concepts>
#include <cstddef>

namespace cannpp::inline CANNPP_ABI {
namespace cpu::detail {

/// For an Op that lists its inputs first and its outputs last.
template <class Op, std::size_t Inputs, std::size_t Outputs>
class ComplexKernel : public VectorKernel<ComplexProblem<Inputs, Outputs>> {
  using Problem = ComplexProblem<Inputs, Outputs>;
  static constexpr std::size_t tensors = Inputs + Outputs;

 public:
  ComplexKernel(const PlanContext<Cpu>& context, const ArgsOf<Op, Cpu>& args)
      : VectorKernel<Problem>{[&] { return describe(context.backend, args); }} {
    this->body.solve = with_target<float>(context.backend.instruction_set(), []<class Target>(Target) {
      return Target::template complex<Inputs, Outputs>;
    });
    constexpr double bytes_per_nanosecond = 100;
    const AnyView<Cpu>& output = *Op::operands(args).back().view;
    this->split =
        Job::split(output.size(), static_cast<double>(tensors * output.type().size) / bytes_per_nanosecond,
                   context.cores.vector_cores, max_lanes);
  }

 private:
  static Problem describe(const Cpu& backend, const ArgsOf<Op, Cpu>& args) noexcept {
    const std::array<Operand<Cpu>, tensors> operands = Op::operands(args);
    std::array<const Layout*, tensors> layouts{};
    for (std::size_t k = 0; k < tensors; ++k) layouts[k] = &operands[k].view->layout();
    Problem problem{
        {layouts.back()->shape(), 0, layouts}, {}, {}, false, should_bypass_cache(backend, operands)};
    for (std::size_t k = 0; k < Inputs; ++k)
      problem.inputs[k] = static_cast<const float*>(operands[k].view->native());
    for (std::size_t k = 0; k < Outputs; ++k) {
      problem.outputs[k] = static_cast<float*>(operands[Inputs + k].view->native());
    }
    if constexpr (requires { args.conjugate_v; }) problem.conjugate_v = args.conjugate_v;
    return problem;
  }
};

}  // namespace cpu::detail

// Partial specialisations, so that a file compiles only the ones that it uses.

template <std::same_as<std::complex<float>> T>
class Kernel<ComplexMul<T>, Cpu> : public cpu::detail::ComplexKernel<ComplexMul<T>, 2, 1> {
  using cpu::detail::ComplexKernel<ComplexMul<T>, 2, 1>::ComplexKernel;
};

template <std::same_as<float> T>
class Kernel<ComplexMul<T>, Cpu> : public cpu::detail::ComplexKernel<ComplexMul<T>, 4, 2> {
  using cpu::detail::ComplexKernel<ComplexMul<T>, 4, 2>::ComplexKernel;
};

template <class T>
class Kernel<ComplexMulGrad<T>, Cpu> : public cpu::detail::ComplexKernel<ComplexMulGrad<T>, 6, 4> {
  using cpu::detail::ComplexKernel<ComplexMulGrad<T>, 6, 4>::ComplexKernel;
};

}  // namespace cannpp::inline CANNPP_ABI
