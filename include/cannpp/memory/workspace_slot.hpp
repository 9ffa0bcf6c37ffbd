#pragma once

#include <cannpp/memory/pool.hpp>

#include <atomic>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// A stream's last pooled workspace. Later work on that stream may use it at once, even while it is busy.
/// Thread-safe, and empty by the time it is destroyed.
class WorkspaceSlot {
 public:
  [[nodiscard]] bool occupied() const noexcept { return block_.load() != nullptr; }

  /// Null if it is empty.
  BlockPtr take() noexcept { return BlockPtr{block_.exchange(nullptr)}; }
  void keep(BlockPtr block) noexcept { block.reset(block_.exchange(block.release())); }

  void release_if_finished() noexcept {
    if (!occupied()) return;
    BlockPtr block = take();
    if (block && block->unfinished_use() != nullptr) keep(std::move(block));
  }

 private:
  std::atomic<Pool::PooledBlock*> block_{nullptr};
};

}  // namespace cannpp::inline CANNPP_ABI::detail
