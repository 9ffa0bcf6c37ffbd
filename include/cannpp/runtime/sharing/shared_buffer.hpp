#pragma once

#include <cannpp/core/element.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/runtime/device_buffer.hpp>
#include <cannpp/runtime/memory_concepts.hpp>
#include <cannpp/runtime/sharing/contract.hpp>
#include <cannpp/runtime/sharing/shareable.hpp>

#include <string>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {

/// A DeviceBuffer that other processes can open by its `key()`, once they are on its allow list.
template <Element T, SharesMemory B>
class SharedBuffer : public detail::Shareable<B, typename Sharing<B>::Buffer>, public DeviceBuffer<T, B> {
  using Shareable = detail::Shareable<B, typename Sharing<B>::Buffer>;

 public:
  /// Filled with zeros. It has pages of its own, outside the device's pool.
  SharedBuffer(const Device<B>& device, detail::Count count, Audience audience = Audience::allow_list,
               Where where = Where::current())
      : Shareable{device, kind(),
                  [count](const auto& home) { return detail::bytes_to_share(home, count, sizeof(T)); },
                  audience, CallSite{"SharedBuffer", where}},
        DeviceBuffer<T, B>{elements(*this->shared_, where)} {}

  /// Another process's buffer, which must hold the same type. Blocks until that process has answered.
  [[nodiscard]] static SharedBuffer open(const Device<B>& device, std::string_view key, Timeout timeout = {},
                                         Where where = Where::current()) {
    return {device, key, timeout, CallSite{"SharedBuffer::open", where}};
  }

 private:
  SharedBuffer(const Device<B>& device, std::string_view key, Timeout timeout, const CallSite& site)
      : Shareable{device, kind(), key, timeout, site},
        DeviceBuffer<T, B>{elements(*this->shared_, site.where)} {}

  static std::string kind() { return "SharedBuffer." + detail::key_name(cannpp::element_type<T>); }

  static DeviceBuffer<T, B> elements(const typename Shareable::State& state, Where where) {
    return detail::buffer_over<T, B>(state.device, state.native, {{nullptr, state.key.bytes, state.identity}},
                                     where);
  }
};

namespace detail {

template <class T, class B>
inline constexpr bool is_tracked<SharedBuffer<T, B>, B> = true;

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
