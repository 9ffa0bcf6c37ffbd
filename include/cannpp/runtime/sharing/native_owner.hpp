#pragma once

#include <cannpp/core/process_local.hpp>

#include <memory>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// Destroys a backend's object, except in a forked child, where what it names is the parent's.
template <class Native>
struct NativeOwner {
  void operator()(Native* native) const noexcept {
    if (!*inherited) delete native;
  }

  Native* object;
  const bool* inherited;
};

/// Queued work may hold the result after the last handle has gone. So the object keeps no device state,
/// which would then hold itself, and its destructor binds a context of its own.
template <class Native, class... Arguments>
std::shared_ptr<Native> make_native(Arguments&&... arguments) {
  const bool& inherited = ProcessLocal<NativeOwner<void>*>::get().inherited();
  auto* const native = new Native(std::forward<Arguments>(arguments)...);
  return {native, NativeOwner<Native>{native, &inherited}};
}

/// The object behind a view's owner, or null if that did not come from `make_native<Native>`.
template <class Native>
Native* native_behind(const std::shared_ptr<const void>& owner) noexcept {
  const auto* const deleter = std::get_deleter<NativeOwner<Native>>(owner);
  return deleter != nullptr ? deleter->object : nullptr;
}

}  // namespace cannpp::inline CANNPP_ABI::detail
