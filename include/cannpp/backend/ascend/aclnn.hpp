#pragma once

#include <cannpp/backend/ascend/aclnn_signature.hpp>
#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/call.hpp>
#include <cannpp/backend/ascend/program.hpp>
#include <cannpp/ops/kernel.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace ascend {
namespace detail {

/// "argument 3" as a C string, with positions counted from 0 as in Writes<>.
template <std::size_t position>
  requires(position < 100)
inline constexpr auto argument_name = [] {
  auto text = std::to_array("argument \0\0");
  char* digit = &text[std::string_view{text.data()}.size()];
  if (position >= 10) *digit++ = static_cast<char>('0' + position / 10);
  *digit = static_cast<char>('0' + position % 10);
  return text;
}();

template <class Argument>
concept HasOperand = requires(const Argument& argument) { argument.operand(""); };

template <class Argument>
concept HasOperandList = requires(const Argument& argument) { argument.members()[0].operand(""); };

/// In an array, unless a list makes their number a matter of run time.
template <class... Arguments>
auto operands_of(const ArgumentPack<Arguments...>& pack) {
  const auto collect = [&](auto out) {
    const auto add = [&]<class Argument>(const Argument& argument, [[maybe_unused]] std::string_view name) {
      if constexpr (HasOperand<Argument>) {
        *out++ = argument.operand(name);
      } else if constexpr (HasOperandList<Argument>) {
        for (const auto& member : argument.members()) *out++ = member.operand(name);
      }
    };
    [&]<std::size_t... position>(std::index_sequence<position...>) {
      (add(std::get<position>(pack.values), argument_name<position>.data()), ...);
    }(std::index_sequence_for<Arguments...>{});
  };
  if constexpr ((HasOperandList<Arguments> || ...)) {
    std::vector<Operand<Ascend>> operands;
    collect(std::back_inserter(operands));
    return operands;
  } else {
    std::array<Operand<Ascend>, (std::size_t{HasOperand<Arguments>} + ...)> operands{};
    collect(operands.begin());
    return operands;
  }
}

}  // namespace detail

/// Any aclnn operator, from its two C functions. Its arguments are those of the first, in the same order:
///
///     using Add = ascend::Aclnn<aclnnAddGetWorkspaceSize, aclnnAdd>;
///     run<Add>(stream, {x, y, 1.0F, sum});
///
/// It writes the tensors that are not const in the signature. In-place and generated operators often declare
/// their outputs const; `Outputs` then names them, as in `ascend::Writes<0>`. An output may be exactly one of
/// the inputs, which is right where the operator's manual allows it.
template <auto phase_one, detail::PhaseTwo phase_two, class Outputs = detail::WritesNonConst>
  requires detail::GetWorkspaceSizeFunction<decltype(phase_one)>
struct Aclnn {
  static constexpr std::string_view name = detail::function_name<phase_two>();

  /// No signature tells an output from a tensor that is updated in place.
  static constexpr bool may_read_outputs = true;

  template <std::same_as<Ascend> B>
  using Args = detail::ArgumentsOf<decltype(phase_one), Outputs>;

  static auto operands(const Args<Ascend>& args) { return detail::operands_of(args); }

  /// Phase one checks shapes and types.
  static void validate(const Args<Ascend>& /*args*/) noexcept {}
};

}  // namespace ascend

template <auto phase_one, ascend::detail::PhaseTwo phase_two, class Outputs>
class Kernel<ascend::Aclnn<phase_one, phase_two, Outputs>, Ascend> : ascend::detail::Program {
  using Op = ascend::Aclnn<phase_one, phase_two, Outputs>;
  using Reuse = ascend::detail::Reuse;

  // Const outputs are the mark of a generated operator, whose cached executors may write to an earlier call's
  // memory. A repeatable one stays out of that cache.
  static constexpr bool distrusts_cache = !std::same_as<Outputs, ascend::detail::WritesNonConst>;

 public:
  Kernel(const PlanContext<Ascend>& context, const ArgsOf<Op, Ascend>& args)
      : Program{context.backend.planner(), context.cores, context.repeats, [&](Program& program) {
                  program.add_call(Op::name, plan_of(args), phase_two,
                                   context.repeats || distrusts_cache ? Reuse::wanted : Reuse::none);
                }} {}

  using Program::launch;
  using Program::workspace_size;

 private:
  static auto plan_of(const ArgsOf<Op, Ascend>& args) noexcept {
    return [&args](ascend::detail::Descriptors& descriptors, std::uint64_t* bytes, aclOpExecutor** executor) {
      return std::apply(
          [&](const auto&... values) {
            return call_phase_one(phase_one, descriptors, bytes, executor, values...);
          },
          args.values);
    };
  }
};

}  // namespace cannpp::inline CANNPP_ABI
