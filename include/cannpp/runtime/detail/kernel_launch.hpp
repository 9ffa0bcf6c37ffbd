#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/kernel_signature.hpp>
#include <cannpp/core/res_limit.hpp>
#include <cannpp/runtime/detail/buffer_memory.hpp>
#include <cannpp/runtime/detail/submission.hpp>
#include <cannpp/runtime/kernel_memory.hpp>
#include <cannpp/runtime/operand.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// A valid launch of at least one block, as a backend receives it. It lives only during the user's call, but
/// for the names in it.
template <Backend B>
struct KernelCall {
  typename B::NativeStream stream;
  CallSite site;  ///< Has the kernel's name.
  std::size_t blocks;
  CoreCount cores;  ///< The limit in force.
  std::span<const KernelArgument> arguments;
  const detail::StreamLease<B>& lease;  ///< For a backend whose kernels can throw.
};

namespace detail {

inline std::size_t checked_count(std::string_view noun, Count count, std::size_t least, std::size_t most) {
  if (count.negative || count.magnitude < least || count.magnitude > most) {
    refuse("{} is {}{}, but must be from {} to {}", noun, count.negative ? "-" : "", count.magnitude, least,
           most);
  }
  return count.magnitude;
}

/// The arguments of one launch, for the backend and for the observers. They must outlive it.
template <Backend B, std::size_t N>
class KernelLaunch {
 public:
  template <class... Arguments>
  explicit KernelLaunch(const Arguments&... arguments) noexcept : arguments_{add(arguments)...} {}

  /// `queue` makes the backend's call, and returns what the queued work needs besides its memory.
  template <std::invocable<const KernelCall<B>&> Queue>
  void submit(const StreamLease<B>& lease, const CallSite& site, std::size_t blocks, CoreCount cores,
              const Queue& queue) const {
    const Operands<B> operands{operands_.data(), operand_count_};
    check_usable<B>(operands, lease.device->id);
    for (const Operand<B>& operand : operands) {
      if (operand.view->layout().contiguous()) continue;
      refuse("{} must be contiguous, but has shape {} and strides {}", operand.name, operand.view->shape(),
             operand.view->strides());
    }
    check_overlap<B>(operands);
    if (blocks == 0) return;

    detail::submit<B>(lease, {WorkKind::kernel, site, operands}, [&](Submission<B>& submission) {
      submission.hold(queue(KernelCall<B>{lease.stream.native(), site, blocks, cores, arguments_, lease}));
    });
  }

 private:
  template <class T>
  KernelArgument add(const KernelMemory<T, B>& memory) noexcept {
    if (memory.read) operands_[operand_count_++] = reads_in_place(memory.name, memory.view);
    if (!std::is_const_v<T>) operands_[operand_count_++] = writes(memory.name, memory.view);
    return {kernel_parameter<T*>, memory.name, Internals::address(memory.view), memory.view.size_bytes()};
  }

  template <Element T>
  static KernelArgument add(const T& value) noexcept {
    return {kernel_parameter<T>, {}, const_cast<T*>(std::addressof(value)), sizeof(T)};
  }

  std::array<Operand<B>, 2 * N> operands_{};
  std::size_t operand_count_ = 0;
  std::array<KernelArgument, N> arguments_;
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
