#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/backend/cpu/kernel_export.hpp>
#include <cannpp/backend/cpu/kernel_run.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/kernel_launch.hpp>
#include <cannpp/runtime/kernel_memory.hpp>
#include <cannpp/runtime/stream.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace cannpp::inline CANNPP_ABI::cpu {

/// A kernel's name, which must be a literal, and the place in the user's code that launches it.
struct KernelName {
  consteval KernelName(const char* literal, Where where = Where::current()) noexcept : site{literal, where} {}

  CallSite site;
};

namespace detail {

template <class Function, class... Elements>
class CallableRun final : public KernelRun {
 public:
  template <class Given>
  CallableRun(const KernelCall<Cpu>& call, Given&& function)
      : KernelRun{call}, function_(std::forward<Given>(function)) {}

 private:
  void run(Block block, std::size_t end, const KernelArgument* given) const override {
    const auto loop = [&](const std::span<Elements>... memory) {
      for (; block.index < end; ++block.index) function_(Block{block}, std::span<Elements>{memory}...);
    };
    [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      loop({static_cast<Elements*>(given[Index].data), given[Index].bytes / sizeof(Elements)}...);
    }(std::index_sequence_for<Elements...>{});
  }

  Function function_;
};

}  // namespace detail

/// Asynchronous: calls `function(block, spans...)` for each block, on no more threads than the stream's
/// `vector_cores`, with a `std::span` of each `memory`. The stream owns the function, and a later call
/// releases it. It may not call the library; what it throws reaches the next synchronising call.
template <class Function, Element... Elements>
  requires std::invocable<const std::decay_t<Function>&, Block, std::span<Elements>...>
void launch(const Stream<Cpu>& stream, KernelName name, cannpp::detail::Count blocks, Function&& function,
            const KernelMemory<Elements, Cpu>&... memory) {
  const cannpp::detail::StreamLease<Cpu>& lease = *cannpp::detail::Internals::of(stream, "stream", name.site);
  lease.device->call(name.site, [&] {
    cannpp::detail::KernelLaunch<Cpu, sizeof...(Elements)>{memory...}.submit(
        lease, name.site, cannpp::detail::checked_count("blocks", blocks, 0, max_kernel_blocks),
        lease.device->cores(lease.stream), [&](const KernelCall<Cpu>& call) -> std::shared_ptr<const void> {
          auto run = std::make_shared<detail::CallableRun<std::decay_t<Function>, Elements...>>(
              call, std::forward<Function>(function));
          run->submit_to(*call.stream);
          return run;
        });
  });
}

}  // namespace cannpp::inline CANNPP_ABI::cpu
