#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/spin_mutex.hpp>
#include <cannpp/ops/kernel.hpp>
#include <cannpp/ops/plan.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/stream.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// A planned operator call, from `get_workspace_size`. It keeps its tensors and the core limit of that
/// moment. Threads may share it, and it may be destroyed while its work is in flight.
template <class Op, Backend B>
  requires RunsOn<Op, B>
class OpExecutor {
 public:
  using Args = ArgsOf<Op, B>;

  /// Asynchronous, on any stream of the plan's device. Runs that may overlap each need their own workspace.
  void execute(const Stream<B>& stream, const TensorView<std::byte, B>& workspace,
               Where where = Where::current()) const {
    launch(stream, &workspace, {Op::name, where});
  }

  /// The same with a workspace from the device's pool.
  void execute(const Stream<B>& stream, Where where = Where::current()) const {
    launch(stream, nullptr, {Op::name, where});
  }

  /// Points the plan at other tensors of the same shapes. Queued work is unaffected, and so is the plan if
  /// this throws.
  void rebind(const Args& args, Where where = Where::current()) {
    locked({Op::name, where}, [&] {
      detail::check_same_shapes<B>(state_->bound->plan.operands(), Op::operands(args));
      state_->bind(args);
    });
  }

  [[nodiscard]] std::size_t workspace_size(Where where = Where::current()) const {
    return locked({Op::name, where}, [&] { return state_->bound->plan.workspace_size(); });
  }

  /// What the backend planned, until the next `rebind`. Null if the outputs are empty.
  [[nodiscard]] const Kernel<Op, B>* kernel(Where where = Where::current()) const {
    return locked({Op::name, where}, [&] { return state_->bound->plan.kernel(); });
  }

 private:
  friend detail::Internals;

  struct Bound {
    Bound(detail::DeviceState<B>& device, CoreCount cores, Args tensors)
        : args{std::move(tensors)}, plan{device, cores, true, args} {}

    const Args args;
    detail::Plan<Op, B> plan;
  };

  struct State {
    explicit State(const detail::StreamLease<B>& lease)
        : device{lease.device}, cores{device->cores(lease.stream)} {}

    ~State() {
      device->clean_up("~OpExecutor", [&] { bound.reset(); });
    }

    void bind(const Args& args) { bound = std::make_unique<Bound>(*device, cores, args); }

    const detail::DevicePtr<B> device;
    const CoreCount cores;
    detail::SpinMutex mutex;
    std::unique_ptr<Bound> bound;
  };

  OpExecutor(const detail::StreamLease<B>& lease, const Args& args) : state_{std::make_unique<State>(lease)} {
    state_->bind(args);
  }

  decltype(auto) locked(const CallSite& site, const auto& body) const {
    return detail::Internals::of(*this, "executor", site)->device->call(site, [&] {
      const std::lock_guard lock{state_->mutex};
      return body();
    });
  }

  void launch(const Stream<B>& stream, const AnyView<B>* workspace, const CallSite& site) const {
    const detail::StreamLease<B>& lease = *detail::Internals::of(stream, "stream", site);
    locked(site, [&] {
      state_->device->require_same("the plan", *lease.device);
      state_->bound->plan.launch(lease, workspace, site);
    });
  }

  std::unique_ptr<State> state_;
};

/// The two results of phase one, for a structured binding.
template <class Op, Backend B>
struct Planned {
  std::size_t workspace_size;
  OpExecutor<Op, B> executor;
};

/// Phase one: validates the call and plans it under the stream's present limit. Queues nothing.
template <class Op, Backend B>
  requires RunsOn<Op, B>
[[nodiscard]] Planned<Op, B> get_workspace_size(const Stream<B>& stream, const ArgsOf<Op, B>& args,
                                                Where where = Where::current()) {
  const CallSite site{Op::name, where};
  const detail::StreamLease<B>& lease = *detail::Internals::of(stream, "stream", site);
  return lease.device->call(site, [&] {
    auto executor = detail::Internals::make<OpExecutor<Op, B>>(lease, args);
    const std::size_t bytes = detail::Internals::of(executor)->bound->plan.workspace_size();
    return Planned<Op, B>{bytes, std::move(executor)};
  });
}

/// Both phases, with a workspace from the device's pool. Asynchronous.
template <class Op, Backend B>
  requires RunsOn<Op, B>
void run(const Stream<B>& stream, const ArgsOf<Op, B>& args, Where where = Where::current()) {
  const CallSite site{Op::name, where};
  const detail::StreamLease<B>& lease = *detail::Internals::of(stream, "stream", site);
  lease.device->call(site, [&] {
    detail::Plan<Op, B>{*lease.device, lease.device->cores(lease.stream), false, args}.launch(lease, nullptr,
                                                                                              site);
  });
}

}  // namespace cannpp::inline CANNPP_ABI
