#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/sharing/identity.hpp>
#include <cannpp/runtime/sharing/native_owner.hpp>
#include <cannpp/runtime/sharing/shareable.hpp>
#include <cannpp/runtime/signal/contract.hpp>
#include <cannpp/runtime/stream.hpp>

#include <cstddef>
#include <memory>
#include <string_view>
#include <tuple>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// A flag by which one stream releases another. Unlike a wait for an Event, a wait may be queued before the
/// raise that it is for. Any thread may use it, and it may be destroyed while work on it is queued.
template <HasNotifies B>
class Notify {
  using Native = typename Signals<B>::Notify;

 public:
  explicit Notify(const Device<B>& device, Where where = Where::current()) {
    const CallSite site{"Notify", where};
    const auto& home = detail::Internals::home(device, site);
    home->call(site, [&] {
      const auto notify = detail::make_native<Native>(home->backend);
      state_ = std::make_unique<State>(home, notify, notify);
    });
  }

  [[nodiscard]] auto native(Where where = Where::current()) const {
    return detail::Internals::of(*this, "notify", {"Notify::native", where})->notify->native();
  }

  /// Asynchronous: raises the flag after the stream's earlier work. Raises do not add up.
  void raise(const Stream<B>& stream, Where where = Where::current()) const {
    queue(stream, false, {}, {"Notify::raise", where});
  }

  /// Asynchronous: later work on the stream waits until the flag is raised, and the wait lowers it. The
  /// timeout runs from when the stream gets here, and fails the stream.
  void wait(const Stream<B>& stream, Timeout timeout = {}, Where where = Where::current()) const {
    queue(stream, true, timeout, {"Notify::wait", where});
  }

 protected:
  Notify(const detail::DevicePtr<B>& device, std::shared_ptr<Native> notify,
         detail::Identities::Identity identity)
      : state_{std::make_unique<State>(device, std::move(notify), std::move(identity))} {}

 private:
  friend detail::Internals;

  struct State {
    State(detail::DevicePtr<B> home, std::shared_ptr<Native> made,
          detail::Identities::Identity known_as) noexcept
        : device{std::move(home)}, notify{std::move(made)}, identity{std::move(known_as)} {}

    ~State() {
      if (!device->inherited()) notify->abandon();
    }

    const detail::DevicePtr<B> device;
    const std::shared_ptr<Native> notify;
    const detail::Identities::Identity identity;  // The same for every opening of one key.
  };

  void queue(const Stream<B>& stream, bool waits, Timeout timeout, const CallSite& site) const {
    const State& state = *detail::Internals::of(*this, "notify", site);
    const detail::StreamLease<B>& lease = *detail::Internals::of(stream, "stream", site);
    lease.device->call(site, [&] {
      state.device->require_same("the notify", *lease.device);
      const detail::SignalUse use{.waits = waits, .notify = state.identity};
      detail::submit_signal<B>(lease, use, {}, state.notify, site, [&] {
        if (waits) return state.notify->wait(lease.stream.native(), timeout);
        state.notify->raise(lease.stream.native());
        return WaitOnHost{};
      });
    });
  }

  std::unique_ptr<State> state_;
};

/// A Notify that other processes can open by its `key()`, once they are on its allow list.
template <HasNotifies B>
class SharedNotify : public detail::Shareable<B, typename Signals<B>::SharedNotify>, public Notify<B> {
  using Shareable = detail::Shareable<B, typename Signals<B>::SharedNotify>;

 public:
  explicit SharedNotify(const Device<B>& device, Audience audience = Audience::allow_list,
                        Where where = Where::current())
      : Shareable{device, "SharedNotify", [](const auto&) { return std::size_t{0}; }, audience,
                  CallSite{"SharedNotify", where}},
        Notify<B>{this->shared_->device, this->shared_->native, this->shared_->identity} {
    // At once, since CANN may move a notify to export it, and would leave queued work behind.
    std::ignore = this->key(where);
  }

  /// Another process's notify. Blocks until that process has answered.
  [[nodiscard]] static SharedNotify open(const Device<B>& device, std::string_view key, Timeout timeout = {},
                                         Where where = Where::current()) {
    return {device, key, timeout, CallSite{"SharedNotify::open", where}};
  }

 private:
  SharedNotify(const Device<B>& device, std::string_view key, Timeout timeout, const CallSite& site)
      : Shareable{device, "SharedNotify", key, timeout, site},
        Notify<B>{this->shared_->device, this->shared_->native, this->shared_->identity} {}
};

}  // namespace cannpp::inline CANNPP_ABI
