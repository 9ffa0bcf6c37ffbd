#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/res_limit.hpp>
#include <cannpp/runtime/operand.hpp>

#include <concepts>
#include <cstddef>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {

/// The arguments of Op on B. As a parameter type it deduces nothing, so a braced list can initialise it.
template <class Op, Backend B>
using ArgsOf = typename Op::template Args<B>;

/// An operator's description, written once for all backends.
///
/// `operands` lists every tensor in a contiguous range. `validate` throws on shapes and layouts that make no
/// sense; devices, overlap and moved-from tensors are the front end's business.
template <class Op, class B>
concept Operator = Backend<B> && requires(const ArgsOf<Op, B>& args) {
  { Op::name } -> std::convertible_to<std::string_view>;
  { Op::operands(args) } -> std::convertible_to<detail::Operands<B>>;
  Op::validate(args);
};

/// What a kernel may plan with. There is no stream: a plan can outlive the one that it was made for.
template <Backend B>
struct PlanContext {
  B& backend;
  CoreCount cores;
  bool repeats;  ///< False under `run`, which launches the kernel once.
};

/// How Op runs on B. A backend, or a user, specialises it.
template <class Op, class B>
class Kernel;

/// The constructor plans, for valid arguments with something to write; they outlive the kernel. `launch`
/// queues the work any number of times, and the kernel may be destroyed while that work is in flight. The
/// device is bound throughout, the destructor included, and one kernel is never used by two threads at once.
template <class Op, class B>
concept RunsOn =
    Operator<Op, B> && std::constructible_from<Kernel<Op, B>, const PlanContext<B>&, const ArgsOf<Op, B>&> &&
    requires(Kernel<Op, B>& kernel, typename B::NativeStream stream, void* workspace) {
      { kernel.workspace_size() } -> std::same_as<std::size_t>;
      kernel.launch(stream, workspace);
    };

}  // namespace cannpp::inline CANNPP_ABI
