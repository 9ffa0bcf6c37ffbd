#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/backend/cpu/job.hpp>
#include <cannpp/backend/cpu/simd/dispatch.hpp>
#include <cannpp/ops/kernel.hpp>
#include <cannpp/runtime/operand.hpp>

#include <concepts>
#include <cstddef>

namespace cannpp::inline CANNPP_ABI::cpu::detail {

/// What the four operators' kernels share: a problem, the vector code that solves it, and its split.
template <class Problem>
class VectorKernel {
 public:
  [[nodiscard]] std::size_t workspace_size() const noexcept { return workspace_bytes; }

  /// How the work is shared among threads. `lanes` is the most that it will use.
  [[nodiscard]] const Job& job() const noexcept { return split; }

  void launch(Queue* stream, void* workspace) {
    body.workspace = workspace;
    stream->submit(split, body);
  }

 protected:
  struct Body {
    Problem problem;
    void (*solve)(const Problem&, void* workspace, Share&) noexcept = nullptr;
    void* workspace = nullptr;

    void operator()(Share& share) const noexcept { solve(problem, workspace, share); }
  };

  /// Takes a function, so that the problem is built in place.
  template <std::invocable Describe>
  explicit VectorKernel(const Describe& describe) : body{describe()} {}

  Body body;
  Job split;
  std::size_t workspace_bytes = 0;
};

/// Whether outputs should be written past the caches: the tensors could not stay there anyway, and no output
/// has just been read in.
inline bool should_bypass_cache(const Cpu& backend, cannpp::detail::Operands<Cpu> operands) noexcept {
  std::size_t bytes = 0;
  for (const Operand<Cpu>& operand : operands)
    bytes += operand.view != nullptr ? operand.view->size_bytes() : 0;
  if (bytes <= backend.machine().cache_bytes) return false;
  for (const Operand<Cpu>& output : operands) {
    for (const Operand<Cpu>& input : operands) {
      const bool may_alias = output.access == Access::write && input.access == Access::read_in_place;
      if (may_alias && output.view->native() == input.view->native()) return false;
    }
  }
  return true;
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
