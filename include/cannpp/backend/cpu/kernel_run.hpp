#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/backend/cpu/job.hpp>
#include <cannpp/backend/cpu/kernel_export.hpp>
#include <cannpp/backend/cpu/kernel_guards.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/host_function.hpp>
#include <cannpp/runtime/detail/kernel_launch.hpp>
#include <cannpp/runtime/process_options.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

namespace cannpp::inline CANNPP_ABI::cpu {

inline constexpr std::size_t max_kernel_blocks = INT32_MAX;

namespace detail {

/// One launch of a user's kernel. A graph may repeat it on any stream, one run after another.
class KernelRun {
 public:
  explicit KernelRun(const KernelCall<Cpu>& call)
      : arguments{call.arguments.begin(), call.arguments.end()},
        name_{call.site.name},
        code_{call.lease, call.site.where},
        blocks_{call.blocks},
        lanes_{std::min<std::size_t>(call.cores.vector_cores, call.blocks)} {}

  KernelRun(const KernelRun&) = delete;
  KernelRun& operator=(const KernelRun&) = delete;
  virtual ~KernelRun() = default;

  /// Asynchronous. This object must outlive the work.
  void submit_to(Queue& stream) const {
    // What a block costs is unknown: many chunks even out the threads, and none runs in the caller.
    constexpr std::size_t chunks_per_lane = 32;
    const Job shared{.units = blocks_,
                     .grain = divide_up(blocks_, lanes_ * chunks_per_lane),
                     .lanes = lanes_,
                     .eager = true};
    stream.submit(guarded_ ? Job{} : shared, [this](Share& share) noexcept { work(share); });
  }

 protected:
  /// Runs the blocks from `first` up to `end`. Several threads call it at once.
  virtual void run(Block first, std::size_t end, const KernelArgument* given) const = 0;

  std::vector<KernelArgument> arguments;

 private:
  void work(Share& share) const noexcept {
    const cannpp::detail::InsideHostFunction inside;
    std::size_t taken = 0;
    try {
      while (const auto chunk = share.next()) {
        taken += chunk->end - chunk->begin;
        if (guarded_) {
          run_guarded();
        } else {
          run({chunk->begin, blocks_}, chunk->end, arguments.data());
        }
      }
    } catch (...) {
      share.fail(failure());
      // Takes the remaining blocks from the other threads too.
      while (const auto chunk = share.next()) taken += chunk->end - chunk->begin;
    }
    if (taken > 0 && units_done_.fetch_add(taken) + taken == (guarded_ ? 1 : blocks_)) {
      units_done_ = 0;
      failure_ = nullptr;
    }
  }

  void run_guarded() const {
    GuardedArguments copies{arguments};
    run({0, blocks_}, blocks_, copies.arguments().data());
    copies.commit();
  }

  /// Reports the exception being handled, unless another block's came first.
  [[nodiscard, gnu::cold]] std::exception_ptr failure() const {
    const std::lock_guard lock{mutex_};
    if (!failure_) failure_ = code_.fail(fmt::format("kernel {}", name_));
    return failure_;
  }

  std::string_view name_;
  cannpp::detail::QueuedCode<Cpu> code_;
  std::size_t blocks_;
  std::size_t lanes_;
  bool guarded_ = process_option<Cpu>(ProcessOption::debug_kernel);

  mutable std::atomic<std::size_t> units_done_{0};
  mutable std::mutex mutex_;
  mutable std::exception_ptr failure_;
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI::cpu
