#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/runtime/detail/allocation.hpp>
#include <cannpp/runtime/detail/host_function.hpp>
#include <cannpp/runtime/detail/signal_use.hpp>
#include <cannpp/runtime/detail/submission.hpp>
#include <cannpp/runtime/sharing/shareable.hpp>

#include <concepts>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// A backend specialises this to meet WaitsForValues, HasNotifies or both.
template <class B>
struct Signals;

/// What a backend's wait leaves to a host function, which is queued behind it. It may block and throw. Empty
/// if nothing is left.
using WaitOnHost = std::function<void()>;

/// 64 aligned bits of the stream's device.
template <Backend B>
struct Word {
  std::uint64_t* address;
  const std::shared_ptr<detail::Allocation<B>>& memory;
};

/// Both calls are asynchronous. A backend refuses a timeout that it cannot keep.
template <class B>
concept WaitsForValues =
    Backend<B> && requires(B& backend, typename B::NativeStream stream, const Word<B>& word, Until until,
                           std::uint64_t value, Timeout timeout) {
      Signals<B>::write_value(stream, word, value);
      { Signals<B>::wait_value(backend, stream, word, until, value, timeout) } -> std::same_as<WaitOnHost>;
    };

/// `raise` and `wait` are asynchronous. `abandon` says that this process will queue no more of either. A
/// notify is destroyed on any thread, with no device bound, once no work uses it.
template <class B>
concept HasNotifies =
    Backend<B> && std::constructible_from<typename Signals<B>::Notify, B&> &&
    std::derived_from<typename Signals<B>::SharedNotify, typename Signals<B>::Notify> &&
    Exportable<typename Signals<B>::SharedNotify, B> &&
    requires(typename Signals<B>::Notify& notify, typename B::NativeStream stream, Timeout timeout) {
      notify.native();
      notify.raise(stream);
      { notify.wait(stream, timeout) } -> std::same_as<WaitOnHost>;
      { notify.abandon() } noexcept;
    };

namespace detail {

template <Backend B>
class QueuedWait final : public HostCall {
 public:
  QueuedWait(const StreamLease<B>& lease, WaitOnHost wait, Where where)
      : code_{lease, where}, wait_{std::move(wait)} {}

  std::exception_ptr run() noexcept override { return code_.run("wait", wait_); }

 private:
  QueuedCode<B> code_;
  WaitOnHost wait_;
};

/// The work keeps `notify`, which is the backend's object, or null for a word.
template <Backend B>
void submit_signal(const StreamLease<B>& lease, const SignalUse& use, Operands<B> operands,
                   const std::shared_ptr<const void>& notify, const CallSite& site,
                   const std::function<WaitOnHost()>& queue) {
  StreamState<B>& stream = lease.stream;
  if (stream.capturing()) refuse("a graph cannot capture a notify or a value in memory");
  if (use.waits) stream.leave_marker();
  Work<B> work{WorkKind::signal, site, operands};
  work.signal = &use;
  bool holds_more = false;
  submit<B>(lease, work, [&](Scratch& /*unused*/) {
    if (WaitOnHost rest = queue()) {
      auto call = std::make_shared<QueuedWait<B>>(lease, std::move(rest), site.where);
      lease.device->backend.launch_host(stream.native(), *call);
      stream.timeline.hold(stream.timeline.issue(), std::move(call));
    }
    if (notify) holds_more = stream.timeline.hold(stream.timeline.issue(), notify);
  });
  if (holds_more) return stream.poll();
  stream.timeline.release_finished();
}

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
