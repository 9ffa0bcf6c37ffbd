#pragma once

#include <cannpp/core/shard.hpp>
#include <cannpp/core/spin_mutex.hpp>
#include <cannpp/memory/asan.hpp>
#include <cannpp/memory/block.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// The state of a memory pool. Sizes are those of whole blocks, which are rounded up.
struct MemoryStats {
  std::size_t bytes_in_use = 0;        ///< Held by buffers, views and running workspaces.
  std::size_t bytes_pending = 0;       ///< Released, but perhaps still used by queued work.
  std::size_t bytes_cached = 0;        ///< Ready for reuse.
  std::size_t native_allocations = 0;  ///< How often the pool has had to ask the backend.

  [[nodiscard]] std::size_t bytes_reserved() const noexcept {
    return bytes_in_use + bytes_pending + bytes_cached;
  }
};

namespace detail {

/// Caches native allocations by size. Thread-safe; threads mostly keep to shards of their own.
class Pool {
  struct Shard;

 public:
  /// A block that knows its way back. Each reuse writes to it, so it has a cache line to itself.
  struct alignas(64) PooledBlock : Block {
    PooledBlock(void* data, std::size_t size) noexcept
        : Block{data, size}, capacity{size}, watched{asan::watches(data)} {}

    /// Under AddressSanitizer, a block is no larger than was asked for, and a cached one is empty. No queued
    /// work may use it meanwhile.
    void allow_only(std::size_t usable) noexcept {
      if (!watched) [[likely]] {
        return;
      }
      asan::allow_only(data(), usable, capacity);
      set_bytes(usable);
    }

    using Block::set_data;

    const std::size_t capacity;
    const bool watched;
    Shard* home = nullptr;
    PooledBlock* next_cached = nullptr;
  };

  /// Never blocks: a block that queued work still uses is parked on that work's timeline.
  struct Release {
    void operator()(PooledBlock* block) const noexcept { release(block, &MemoryStats::bytes_in_use); }
  };

  using BlockPtr = std::unique_ptr<PooledBlock, Release>;

  struct Source {
    std::function<void*(std::size_t)> allocate;  ///< Null when memory has run out.
    std::function<void(void*)> free;             ///< Must not throw.
    bool is_heap = false;
  };

  /// The cap keeps `block_size` from wrapping.
  Pool(Source source, std::size_t capacity)
      : source_{std::move(source)}, capacity_{std::min<std::size_t>(capacity, PTRDIFF_MAX)} {}

  /// The size class of a request: eight per power of two, so at most an eighth is wasted.
  static std::size_t block_size(std::size_t bytes) noexcept {
    const std::size_t granule = std::clamp<std::size_t>(std::bit_floor(bytes) / 8, 256, 32 * mebibyte);
    return (bytes + granule - 1) & ~(granule - 1);
  }

  /// The most that the pool may reserve.
  [[nodiscard]] std::size_t limit() const noexcept { return std::min(limit_.load(), capacity_); }
  void set_limit(std::size_t bytes) noexcept { limit_ = bytes; }

  /// A cached block, or null.
  BlockPtr reuse(std::size_t bytes) {
    const std::size_t size = block_size(bytes);
    const std::size_t own = own_shard();
    for (std::size_t step = 0; step < shard_count; ++step) {
      Shard& shard = shards_[(own + step) % shard_count];
      const std::lock_guard lock{shard.mutex};
      PooledBlock* const block = shard.take(size);
      if (block == nullptr) continue;
      shard.stats.bytes_cached -= size;
      shard.stats.bytes_in_use += size;
      block->home = &shards_[own];  // So that two threads do not keep meeting in one shard.
      if (block->watched && source_.is_heap) [[unlikely]] {
        move_to_fresh_memory(*block);
      }
      block->allow_only(bytes);
      return BlockPtr{block};
    }
    return nullptr;
  }

  /// A new native block, or null if there is no room even with the cache emptied.
  BlockPtr grow(std::size_t bytes) {
    const std::size_t size = block_size(bytes);
    const std::lock_guard growing{grow_mutex_};
    if (cache_is_bloated(size)) trim();
    void* data = allocate_within_limit(size);
    if (data == nullptr && trim() > 0) data = allocate_within_limit(size);
    if (data == nullptr) return nullptr;

    auto* block = new PooledBlock{data, size};
    block->allow_only(bytes);
    block->home = &shards_[own_shard()];
    const std::lock_guard lock{block->home->mutex};
    block->home->stats.bytes_in_use += size;
    ++block->home->stats.native_allocations;
    return BlockPtr{block};
  }

  /// Whether a request that `grow` has turned down would fit if every released block were back.
  [[nodiscard]] bool fits_beside_blocks_in_use(std::size_t bytes) const {
    return stats().bytes_in_use + block_size(bytes) <= std::min(limit(), refused_at_.load());
  }

  /// Frees every cached block, and returns their bytes.
  std::size_t trim() noexcept {
    std::size_t freed = 0;
    for (Shard& shard : shards_) {
      std::unique_lock lock{shard.mutex};
      const auto cached = std::exchange(shard.cached, {});
      freed += std::exchange(shard.stats.bytes_cached, 0);
      lock.unlock();
      for (PooledBlock* block : cached) {
        while (block != nullptr) {
          block->allow_only(block->capacity);
          source_.free(block->data());
          delete std::exchange(block, block->next_cached);
        }
      }
    }
    return freed;
  }

  [[nodiscard]] MemoryStats stats() const {
    // All at once, since blocks change shards.
    std::array<std::unique_lock<SpinMutex>, shard_count> locks;
    for (std::size_t index = 0; index < shard_count; ++index)
      locks[index] = std::unique_lock{shards_[index].mutex};
    MemoryStats total;
    for (const Shard& shard : shards_) {
      total.bytes_in_use += shard.stats.bytes_in_use;
      total.bytes_pending += shard.stats.bytes_pending;
      total.bytes_cached += shard.stats.bytes_cached;
      total.native_allocations += shard.stats.native_allocations;
    }
    return total;
  }

 private:
  static constexpr std::size_t mebibyte = std::size_t{1} << 20;

  struct alignas(64) Shard {
    /// Up to 512 MiB, each list holds blocks of one size.
    PooledBlock*& list_of(std::size_t size) noexcept {
      const auto power = static_cast<std::size_t>(63 - std::countl_zero(size));
      return cached[8 * power + (size >> (power - 3)) % 8];
    }

    /// Null if there is no block of that size.
    PooledBlock* take(std::size_t size) noexcept {
      PooledBlock** link = &list_of(size);
      while (*link != nullptr && (*link)->capacity != size) link = &(*link)->next_cached;
      return *link != nullptr ? std::exchange(*link, (*link)->next_cached) : nullptr;
    }

    mutable SpinMutex mutex;
    std::array<PooledBlock*, 8 * 64> cached{};
    MemoryStats stats;  // Blocks change shards, so only the sum over all of them means anything.
  };

  /// Caches the block, or parks it until one more of its uses is over and then comes back here.
  static void release(PooledBlock* block, std::size_t MemoryStats::* counted_as) noexcept {
    const Block::Use* const use = block->unfinished_use();
    if (use == nullptr) block->allow_only(0);
    {
      Shard& shard = *block->home;
      const std::lock_guard lock{shard.mutex};
      shard.stats.*counted_as -= block->capacity;
      (use != nullptr ? shard.stats.bytes_pending : shard.stats.bytes_cached) += block->capacity;
      if (use == nullptr) block->next_cached = std::exchange(shard.list_of(block->capacity), block);
    }
    if (use == nullptr) return;
    const auto unpark = [](PooledBlock* parked) { release(parked, &MemoryStats::bytes_pending); };
    use->timeline->hold_memory(use->ticket.load(), std::shared_ptr<PooledBlock>{block, unpark});
  }

  /// Leaves the old address to AddressSanitizer's quarantine, so that a stale pointer is still reported.
  [[gnu::cold]] void move_to_fresh_memory(PooledBlock& block) const {
    void* const fresh = source_.allocate(block.capacity);
    if (fresh == nullptr) return;
    block.allow_only(block.capacity);
    source_.free(block.data());
    block.set_data(fresh);
  }

  /// Requests of ever-changing size would otherwise fill the machine with blocks that nobody asks for again.
  bool cache_is_bloated(std::size_t request) {
    const MemoryStats now = stats();
    peak_demand_ = std::max(peak_demand_, now.bytes_in_use + now.bytes_pending + request);
    return now.bytes_cached > std::max(3 * peak_demand_, 256 * mebibyte);
  }

  void* allocate_within_limit(std::size_t size) {
    const std::size_t reserved = stats().bytes_reserved();
    if (reserved + size > limit()) return nullptr;
    void* const data = source_.allocate(size);
    refused_at_ = data == nullptr ? reserved : SIZE_MAX;
    return data;
  }

  std::array<Shard, shard_count> shards_;
  Source source_;
  std::size_t capacity_;
  std::atomic<std::size_t> limit_{std::numeric_limits<std::size_t>::max()};
  std::atomic<std::size_t> refused_at_{SIZE_MAX};  // What was reserved when the backend last had no more.
  std::mutex grow_mutex_;
  std::size_t peak_demand_ = 0;
};

using BlockPtr = Pool::BlockPtr;

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
