#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/memory/pool.hpp>
#include <cannpp/runtime/detail/device_registry.hpp>
#include <cannpp/runtime/detail/loan.hpp>

#include <cstddef>
#include <memory>
#include <source_location>
#include <tuple>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// A stretch of addresses behind which lies physical memory that other addresses may reach as well.
struct Piece {
  const void* data;
  std::size_t bytes;
  std::shared_ptr<const void> identity;
};

/// The memory that a buffer and its views share: a block from the pool, or the application's own.
template <Backend B>
struct Allocation {
  Allocation(DevicePtr<B> home, MemorySpace where, BlockPtr pooled,
             std::shared_ptr<const void> lender = nullptr) noexcept
      : device{std::move(home)}, space{where}, block{std::move(pooled)}, owner{std::move(lender)} {}

  ~Allocation() {
    if (device->inherited()) {
      std::ignore = block.release();  // The pool's lock may be held forever.
    } else if (block || !pieces.empty()) {
      device->observers.tell(&Observer<B>::released, *this);
    }
  }

  /// Whether observers want to hear what this thread does with the memory.
  [[nodiscard]] bool watched() const noexcept { return device->observers.watching() && !device->inherited(); }

  /// Says that the user now has a raw pointer into the memory.
  void hand_out() const noexcept {
    if (watched()) [[unlikely]] {
      device->observers.tell(&Observer<B>::handed_out, *this);
    }
  }

  const DevicePtr<B> device;
  const MemorySpace space;
  BlockPtr block;
  const std::shared_ptr<const void> owner;
  std::source_location allocated_at;  ///< Of a block or of pieces.
  std::vector<Piece> pieces;          ///< Only of memory that processes can share.
  std::unique_ptr<Loan<B>> loan;      ///< Only under a PinScope.
};

}  // namespace cannpp::inline CANNPP_ABI::detail
