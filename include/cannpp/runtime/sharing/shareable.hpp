#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/sharing/identity.hpp>
#include <cannpp/runtime/sharing/key.hpp>
#include <cannpp/runtime/sharing/native_owner.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

using ProcessId = std::int32_t;

/// Which processes may open a shared object, given its key.
enum class Audience {
  allow_list,  ///< Those that its maker has named to `allow`.
  any_process,
};

/// What a backend needs to open another process's object.
struct Invitation {
  std::string_view address;  ///< What `publish` returned there, unless somebody has forged the key.
  std::size_t bytes;
  Timeout timeout;
};

/// A backend's side of a shared object, made new with a size or opened by invitation. The front end calls
/// `publish` at most once, `allow` only after that, and never both at a time.
template <class Native, class B>
concept Exportable = std::constructible_from<Native, B&, std::size_t> &&
                     std::constructible_from<Native, B&, const Invitation&> &&
                     requires(Native& native, Audience audience, ProcessId process) {
                       { native.publish(audience) } -> std::same_as<std::string>;
                       native.allow(process);
                     };

/// A backend that shares between processes specialises this with `static ProcessId own_id()`.
template <class B>
struct Processes;

/// The number by which another process puts this one on an allow list. In a container, Ascend's is not
/// `getpid()`.
template <Backend B>
[[nodiscard]] ProcessId process_id(const Device<B>& device, Where where = Where::current()) {
  const CallSite site{"process_id", where};
  return detail::Internals::of(device, "device", site)->call(site, Processes<B>::own_id);
}

namespace detail {

/// The key and the allow list of every kind of shared object. Thread-safe.
template <Backend B, Exportable<B> Native>
class Shareable {
 public:
  /// One word of plain text, which another process passes to `open`. It lasts while its maker has the object.
  [[nodiscard]] std::string key(Where where = Where::current()) const {
    return published({"key", where}, [](const State& state) { return state.key.text(); });
  }

  /// Puts a running process on the allow list; it learns its number from `process_id`.
  void allow(ProcessId process, Where where = Where::current()) const {
    published({"allow", where}, [process](const State& state) {
      if (state.imported) refuse("only the process that made a shared object can allow others");
      if (state.audience == Audience::any_process) refuse("it is open to any process, and has no allow list");
      if (process <= 0) refuse("{} is not a process id", process);
      state.native->allow(process);
    });
  }

 protected:
  struct State {
    DevicePtr<B> device;
    std::shared_ptr<Native> native;
    Key key;  // It has no address until it is published.
    Audience audience = Audience::allow_list;
    bool imported = false;
    Identities::Identity identity = Identities::fresh();
    std::mutex mutex;
  };

  /// A new object of as many bytes as `size(device_state)` returns.
  Shareable(const Device<B>& device, std::string kind, const std::invocable<DeviceState<B>&> auto& size,
            Audience audience, const CallSite& site)
      : shared_{std::make_shared<State>()} {
    DeviceState<B>& home = *(shared_->device = Internals::home(device, site));
    home.call(site, [&] {
      shared_->key = {std::string{B::name}, std::move(kind), size(home)};
      shared_->audience = audience;
      shared_->native = make_native<Native>(home.backend, shared_->key.bytes);
    });
  }

  /// Another process's object.
  Shareable(const Device<B>& device, std::string_view kind, std::string_view text, Timeout timeout,
            const CallSite& site)
      : shared_{std::make_shared<State>()} {
    DeviceState<B>& home = *(shared_->device = Internals::home(device, site));
    home.call(site, [&] {
      const Key& key = shared_->key = Key::parse(text, B::name, kind);
      shared_->imported = true;
      shared_->native = make_native<Native>(home.backend, Invitation{key.address, key.bytes, timeout});
      shared_->identity = Identities::at(key.address, shared_->identity);
    });
  }

  State& shared(const CallSite& site) const {
    if (!shared_) located(site, [] { refuse("the shared object was moved from"); });
    return *shared_;
  }

  std::shared_ptr<State> shared_;

 private:
  /// Not before it is needed, since some machines have memory that they cannot share.
  auto published(const CallSite& site, const std::invocable<const State&> auto& use) const {
    State& state = shared(site);
    return state.device->call(site, [&] {
      const std::lock_guard lock{state.mutex};
      if (state.key.address.empty()) {
        state.key.address = state.native->publish(state.audience);
        Identities::at(state.key.address, state.identity);
      }
      return use(state);
    });
  }
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
