#pragma once

#include <cannpp/backend/ascend/attributes.hpp>
#include <cannpp/backend/ascend/call.hpp>
#include <cannpp/backend/ascend/limits.hpp>
#include <cannpp/backend/ascend/tensor.hpp>
#include <cannpp/core/backend.hpp>
#include <cannpp/core/rounding.hpp>

#include <aclnnop/aclnn_copy.h>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>
#include <vector>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

/// A sequence of aclnn calls, planned together and launched any number of times. Its workspace holds the
/// temporary tensors, followed by room that each call in turn has for itself.
class Program {
 public:
  /// `write` adds the calls, and they are planned for `cores`. `repeats` is false if one launch is all.
  Program(Planner& planner, CoreCount cores, bool repeats, const std::invocable<Program&> auto& write)
      : planner_{planner}, cores_{cores}, repeats_{repeats} {
    planner.under(cores, [&] { write(*this); });
  }

  [[nodiscard]] bool repeats() const noexcept { return repeats_; }

  /// A dense tensor in the workspace.
  Tensor temporary(ElementType type, const Shape& shape) {
    Tensor tensor{{temporary_bytes_, true}, type, Layout{shape}};
    constexpr std::size_t overrun = 32;  // aclrtMalloc adds as much to every block, and kernels may touch it.
    temporary_bytes_ +=
        cannpp::detail::round_up(tensor.layout.size() * type.size + overrun, allocation_alignment);
    return tensor;
  }

  template <class... Parts>
  void add_call(Parts&&... parts) {
    const Call& call = calls_.emplace_back(std::forward<Parts>(parts)..., planner_.may_repeat());
    call_bytes_ = std::max(call_bytes_, call.workspace_size());
  }

  template <class PhaseOne, class... Values>
  void add(std::string_view name, PhaseOne phase_one, PhaseTwo phase_two, Reuse reuse,
           const Values&... values) {
    const auto plan = [=](Descriptors& descriptors, std::uint64_t* bytes, aclOpExecutor** executor) {
      return call_phase_one(phase_one, descriptors, bytes, executor, values...);
    };
    add_call(name, plan, phase_two, reuse);
  }

  /// Adds a stock operator. One that uses a temporary needs its executor again, when the address is known.
  template <auto phase_one, PhaseTwo phase_two, class... Values>
  void add(const Values&... values) {
    const bool again = repeats_ || (is_temporary(values) || ...);
    add(function_name<phase_two>(), phase_one, phase_two, again ? Reuse::wanted : Reuse::none, values...);
  }

  /// Converts, broadcasts and follows strides as needed.
  void add_copy(const Tensor& from, const Tensor& to) {
    add<aclnnInplaceCopyGetWorkspaceSize, aclnnInplaceCopy>(to, from);
  }

  /// A dense fp32 copy in the workspace.
  Tensor add_widened(const Tensor& tensor) {
    Tensor copy = temporary(element_type<float>, tensor.shape());
    add_copy(tensor, copy);
    return copy;
  }

  [[nodiscard]] std::size_t workspace_size() const noexcept { return temporary_bytes_ + call_bytes_; }

  /// Asynchronous. Whatever has to be planned again is planned before anything is queued.
  void launch(aclrtStream stream, void* workspace) {
    const auto needs_plan = [&](const Call& call) { return call.needs_plan(workspace); };
    if (std::ranges::any_of(calls_, needs_plan)) {
      planner_.under(cores_, [&] {
        for (Call& call : calls_) {
          if (needs_plan(call)) call.plan_again(workspace);
        }
      });
    }
    void* const own_room = Place{temporary_bytes_, true}.address(workspace);
    for (Call& call : calls_) call.launch(stream, workspace, own_room);
  }

 private:
  template <class Value>
  static bool is_temporary([[maybe_unused]] const Value& value) noexcept {
    if constexpr (std::is_same_v<Value, Tensor>) return value.place.in_workspace;
    return false;
  }

  Planner& planner_;
  CoreCount cores_;
  bool repeats_;
  std::vector<Call> calls_;
  std::size_t temporary_bytes_ = 0;
  std::size_t call_bytes_ = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
