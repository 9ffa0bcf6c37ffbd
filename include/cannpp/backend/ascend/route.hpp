#pragma once

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/custom_package.hpp>
#include <cannpp/backend/ascend/program.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/ops/kernel.hpp>

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {
namespace ascend {

/// How one of the library's operators runs on the NPU.
enum class Route {
  custom,  ///< One kernel of the custom package, libcust_opapi.so.
  stock,   ///< A few of CANN's own operators.
};

/// Op on the given route, or an Error that says why that route cannot take the call.
template <class Op, Route route>
struct Via : Op {};

template <class Op>
using Custom = Via<Op, Route::custom>;

template <class Op>
using Stock = Via<Op, Route::stock>;

namespace detail {

/// Why the custom operator cannot take a call; empty if it can.
using Obstacle = std::string_view;

/// What the custom route plans with.
struct CustomContext : PlanContext<Ascend> {
  const CustomOperator& custom;
  bool required;  ///< The user has asked for this route.
};

/// The ways to plan Op. The last two functions are left out if the package has no such operator.
///
///     static void stock(Program&, const Args&);
///     static Obstacle obstacle(const CustomContext&, const Args&);
///     static void custom(Program&, const CustomOperator&, const Args&);
template <class Op>
struct Recipe;

template <class Op>
concept HasRecipe =
    requires(Program& program, const ArgsOf<Op, Ascend>& args) { Recipe<Op>::stock(program, args); };

/// What holds for all custom operators: they take addresses, and no strides or offsets.
inline Obstacle obstacle_in(std::initializer_list<Tensor> tensors) noexcept {
  for (const Tensor& tensor : tensors) {
    if (!tensor.is_plain()) return "a tensor is strided, or not aligned to 32 bytes";
    if (tensor.layout.size() >> 31 != 0) return "a tensor has 2^31 elements or more";
  }
  return {};
}

template <HasRecipe Op>
class RoutedKernel {
 public:
  RoutedKernel(const PlanContext<Ascend>& context, const ArgsOf<Op, Ascend>& args,
               std::optional<Route> required = std::nullopt) {
    if (required == Route::stock) {
      why_not_custom_ = "the stock route was required";
    } else if constexpr (requires { Recipe<Op>::custom; }) {
      try_custom(context, args, required.has_value());
    } else {
      why_not_custom_ = "the package has no such operator";
    }
    if (program_) return;
    if (required == Route::custom) refuse("the custom route cannot take this call: {}", why_not_custom_);
    plan(context, [&](Program& program) { Recipe<Op>::stock(program, args); });
  }

  [[nodiscard]] Route route() const noexcept {
    return why_not_custom_.empty() ? Route::custom : Route::stock;
  }

  /// Empty on the custom route.
  [[nodiscard]] const std::string& why_not_custom() const noexcept { return why_not_custom_; }

  [[nodiscard]] std::size_t workspace_size() const noexcept { return program_->workspace_size(); }
  void launch(aclrtStream stream, void* workspace) { program_->launch(stream, workspace); }

 private:
  void plan(const PlanContext<Ascend>& context, const auto& write) {
    program_.emplace(context.backend.planner(), context.cores, context.repeats, write);
  }

  void try_custom(const PlanContext<Ascend>& context, const ArgsOf<Op, Ascend>& args, bool required) {
    const CustomOperator* custom = context.backend.custom_package().find(Op::name);
    if (custom == nullptr) {
      why_not_custom_ = "no libcust_opapi.so with this operator could be loaded";
      return;
    }
    try {
      why_not_custom_ = Recipe<Op>::obstacle({context, *custom, required}, args);
      if (!why_not_custom_.empty()) return;
      plan(context, [&](Program& program) { Recipe<Op>::custom(program, *custom, args); });
    } catch (const DeviceLost&) {
      throw;
    } catch (const Error& refusal) {
      // The package may have been built for another chip, or installed without its kernels.
      if (required) throw;
      why_not_custom_ = refusal.what();
    }
  }

  std::optional<Program> program_;
  std::string why_not_custom_;
};

}  // namespace detail
}  // namespace ascend

template <ascend::detail::HasRecipe Op>
class Kernel<Op, Ascend> : public ascend::detail::RoutedKernel<Op> {
 public:
  Kernel(const PlanContext<Ascend>& context, const ArgsOf<Op, Ascend>& args)
      : ascend::detail::RoutedKernel<Op>{context, args} {}
};

template <ascend::detail::HasRecipe Op, ascend::Route required>
class Kernel<ascend::Via<Op, required>, Ascend> : public ascend::detail::RoutedKernel<Op> {
 public:
  Kernel(const PlanContext<Ascend>& context, const ArgsOf<Op, Ascend>& args)
      : ascend::detail::RoutedKernel<Op>{context, args, required} {}
};

}  // namespace cannpp::inline CANNPP_ABI
