#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/ops/kernel.hpp>
#include <cannpp/runtime/detail/submission.hpp>
#include <cannpp/runtime/operand.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// A validated call and its kernel. `args` must outlive it, and the caller has the device bound.
template <class Op, Backend B>
class Plan {
 public:
  Plan(DeviceState<B>& device, CoreCount cores, bool repeats, const ArgsOf<Op, B>& args)
      : operands_{Op::operands(args)} {
    const LibraryScope scope{device.observers};
    check_usable<B>(operands_, device.id);
    Op::validate(args);
    check_overlap<B>(operands_);
    if (!writes_nothing()) kernel_.emplace(PlanContext<B>{device.backend, cores, repeats}, args);
  }

  [[nodiscard]] Operands<B> operands() const noexcept { return operands_; }
  [[nodiscard]] const Kernel<Op, B>* kernel() const noexcept { return kernel_ ? &*kernel_ : nullptr; }
  [[nodiscard]] std::size_t workspace_size() { return kernel_ ? kernel_->workspace_size() : 0; }

  /// Without `workspace`, the pool supplies one.
  void launch(const StreamLease<B>& lease, const AnyView<B>* workspace, const CallSite& site) {
    if (workspace != nullptr) check_workspace(*workspace, lease.device->id);
    if (!kernel_) return;
    // Kernels rely on alignment. A workspace without it is as good as none.
    const bool usable = workspace != nullptr && workspace_size() > 0 &&
                        workspace->footprint().begin() % allocation_alignment == 0;
    Work<B> work{WorkKind::op, site, operands_, usable ? workspace : nullptr};
    work.may_read_outputs = requires { requires Op::may_read_outputs; };
    submit<B>(lease, work, [&](Submission<B>& submission) {
      kernel_->launch(lease.stream.native(),
                      usable ? workspace->native() : submission.reserve(workspace_size()));
    });
  }

 private:
  [[nodiscard]] bool writes_nothing() const noexcept {
    bool has_output = false;
    for (const Operand<B>& operand : operands_) {
      if (operand.access != Access::write || operand.view == nullptr) continue;
      if (!operand.view->empty()) return false;
      has_output = true;
    }
    return has_output;
  }

  void check_workspace(const AnyView<B>& view, int device) {
    const std::array workspace{writes("workspace", view)};
    check_usable<B>(workspace, device);
    const std::size_t needed = workspace_size();
    if (needed == 0) return;
    if (view.size() < needed) refuse("workspace has {} bytes, but needs {}", view.size(), needed);
    if (!view.layout().contiguous())
      refuse("workspace must be contiguous, but has strides {}", view.strides());
    for (const Operand<B>& operand : operands_) check_apart(workspace[0], {operand.name, operand.view, {}});
  }

  decltype(Op::operands(std::declval<const ArgsOf<Op, B>&>())) operands_;
  std::optional<Kernel<Op, B>> kernel_;
};

template <Backend B>
void check_same_shapes(Operands<B> planned, Operands<B> rebound) {
  if (planned.size() != rebound.size()) {
    refuse("rebind got {} tensors, but the plan has {}", rebound.size(), planned.size());
  }
  const auto describe = [](const AnyView<B>* view) {
    return view != nullptr ? fmt::format("shape {}", view->shape()) : std::string{"no tensor"};
  };
  for (std::size_t index = 0; index < planned.size(); ++index) {
    const AnyView<B>* before = planned[index].view;
    const AnyView<B>* after = rebound[index].view;
    if (before != nullptr && after != nullptr ? before->shape() == after->shape() : before == after) continue;
    refuse("rebind got {} for {}, but the plan has {}", describe(after), rebound[index].name,
           describe(before));
  }
}

}  // namespace cannpp::inline CANNPP_ABI::detail
