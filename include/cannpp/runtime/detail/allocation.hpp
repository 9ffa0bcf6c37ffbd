#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/memory/pool.hpp>
#include <cannpp/runtime/detail/device_registry.hpp>

#include <memory>
#include <tuple>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// The memory that a buffer and its views share: a block from the pool, or the application's own.
template <Backend B>
struct Allocation {
  Allocation(DevicePtr<B> home, MemorySpace where, BlockPtr pooled,
             std::shared_ptr<const void> lender = nullptr) noexcept
      : device{std::move(home)}, space{where}, block{std::move(pooled)}, owner{std::move(lender)} {}

  ~Allocation() {
    if (device->inherited()) std::ignore = block.release();  // The pool's lock may be held forever.
  }

  const DevicePtr<B> device;
  const MemorySpace space;
  BlockPtr block;
  const std::shared_ptr<const void> owner;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
