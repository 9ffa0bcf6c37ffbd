#pragma once

#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/device_buffer.hpp>
#include <cannpp/runtime/sharing/contract.hpp>
#include <cannpp/runtime/sharing/shareable.hpp>

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {

template <SharesMemory B>
class PhysicalMemory;

/// Lays the pieces end to end at new addresses. The buffer, its views and its queued work keep them alive.
template <Element T, SharesMemory B>
[[nodiscard]] DeviceBuffer<T, B> map_memory(const Device<B>& device,
                                            const std::vector<PhysicalMemory<B>>& pieces,
                                            Where where = Where::current());

/// Uninitialised device memory that has no address until `map_memory` gives it one, and that other processes
/// can open by its `key()`. A copyable handle: the memory lasts while any process has a handle or a mapping.
template <SharesMemory B>
class PhysicalMemory : public detail::Shareable<B, typename Sharing<B>::Physical> {
  using Physical = typename Sharing<B>::Physical;
  using Shareable = detail::Shareable<B, Physical>;

 public:
  /// The size is rounded up to a multiple of the granularity.
  PhysicalMemory(const Device<B>& device, detail::Count bytes, Audience audience = Audience::allow_list,
                 Where where = Where::current())
      : Shareable{device, "PhysicalMemory", [bytes](auto& home) { return rounded(home, bytes); }, audience,
                  CallSite{"PhysicalMemory", where}} {}

  /// Another process's memory. Blocks until that process has answered.
  [[nodiscard]] static PhysicalMemory open(const Device<B>& device, std::string_view key,
                                           Timeout timeout = {}, Where where = Where::current()) {
    return {device, key, timeout, CallSite{"PhysicalMemory::open", where}};
  }

  [[nodiscard]] static std::size_t granularity(const Device<B>& device, Where where = Where::current()) {
    const CallSite site{"PhysicalMemory::granularity", where};
    auto& home = *detail::Internals::of(device, "device", site);
    return home.call(site, [&] { return Physical::granularity(home.backend); });
  }

  [[nodiscard]] std::size_t size_bytes() const noexcept {
    return this->shared_ ? this->shared_->key.bytes : 0;
  }

 private:
  template <Element T, SharesMemory Other>
  friend DeviceBuffer<T, Other> map_memory(const Device<Other>& device,
                                           const std::vector<PhysicalMemory<Other>>& pieces, Where where);

  PhysicalMemory(const Device<B>& device, std::string_view key, Timeout timeout, const CallSite& site)
      : Shareable{device, "PhysicalMemory", key, timeout, site} {}

  static std::size_t rounded(detail::DeviceState<B>& home, detail::Count bytes) {
    if (bytes.magnitude == 0) refuse("the size is 0");
    return detail::in_whole_units(detail::bytes_to_share(home, bytes, 1),
                                  Physical::granularity(home.backend));
  }
};

template <Element T, SharesMemory B>
DeviceBuffer<T, B> map_memory(const Device<B>& device, const std::vector<PhysicalMemory<B>>& pieces,
                              Where where) {
  const CallSite site{"map_memory", where};
  const auto& home = detail::Internals::home(device, site);
  return home->call(site, [&] {
    if (pieces.empty()) refuse("there is no piece to map");
    std::vector<std::shared_ptr<typename Sharing<B>::Physical>> natives;
    std::vector<detail::Piece> layout;
    for (const PhysicalMemory<B>& piece : pieces) {
      const auto& state = piece.shared(site);
      state.device->require_same(fmt::format("piece {}", natives.size()), *home, "the mapping");
      if (state.imported != pieces.front().shared_->imported) {
        refuse("one mapping cannot hold both this process's memory and another's");
      }
      natives.push_back(state.native);
      layout.push_back({nullptr, state.key.bytes, state.identity});
    }
    using Mapping = typename Sharing<B>::Mapping;
    return detail::buffer_over<T, B>(home, detail::make_native<Mapping>(home->backend, std::move(natives)),
                                     std::move(layout), where);
  });
}

}  // namespace cannpp::inline CANNPP_ABI
