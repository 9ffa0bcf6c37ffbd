#pragma once

#include <cannpp/core/version.hpp>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// The number of a piece of work on its stream.
using Ticket = std::uint64_t;

inline void raise_to(std::atomic<Ticket>& counter, Ticket ticket) noexcept {
  Ticket seen = counter.load();
  while (seen < ticket && !counter.compare_exchange_weak(seen, ticket)) {
  }
}

/// For two shared or weak pointers.
bool same_owner(const auto& one, const auto& other) noexcept {
  return !one.owner_before(other) && !other.owner_before(one);
}

/// Counts one stream's submitted and finished work, and holds objects until the work that uses them is over.
///
/// Work takes its ticket *after* it was queued. So whatever `submitted()` returns is in the native queue by
/// then, and a synchronise that starts later covers it. That is why threads share a stream without a lock.
class Timeline {
 public:
  Ticket issue() noexcept { return submitted_.fetch_add(1) + 1; }

  [[nodiscard]] Ticket submitted() const noexcept { return submitted_.load(); }
  [[nodiscard]] bool reached(Ticket ticket) const noexcept { return finished_.load() >= ticket; }
  [[nodiscard]] bool settled() const noexcept { return reached(submitted()); }
  [[nodiscard]] bool holding() const noexcept { return holding_.load(); }

  [[nodiscard]] bool holding_memory() const noexcept { return holding() && !reached(memory_until_.load()); }

  /// Releases nothing, so it is safe inside a host function.
  void mark_finished(Ticket ticket) noexcept { raise_to(finished_, ticket); }

  /// Keeps `object` until `ticket` has finished. Returns false if that only extends a recent hold, as it does
  /// in a loop over the same tensors.
  bool hold(Ticket ticket, std::shared_ptr<const void> object) {
    const std::lock_guard lock{mutex_};
    holding_ = true;
    auto entry = held_.end();
    for (int seen = 0; seen < recent_holds && entry != held_.begin(); ++seen) {
      --entry;
      if (!same_owner(entry->second, object)) continue;
      if (entry->first < ticket) {
        auto node = held_.extract(entry);
        node.key() = ticket;
        held_.insert(held_.end(), std::move(node));
      }
      return false;
    }
    held_.emplace_hint(held_.end(), ticket, std::move(object));
    return true;
  }

  /// The same for an object whose release gives a pool a block, which makes the stream worth waiting for.
  bool hold_memory(Ticket ticket, std::shared_ptr<const void> object) {
    raise_to(memory_until_, ticket);
    return hold(ticket, std::move(object));
  }

  /// Runs destructors, the user's among them, so the caller holds no lock.
  void release_finished() noexcept {
    while (holding() && take_finished()) {
    }
  }

 private:
  using Held = std::multimap<Ticket, std::shared_ptr<const void>>;
  static constexpr int recent_holds = 16;

  Held::node_type take_finished() noexcept {
    const std::lock_guard lock{mutex_};
    holding_ = !held_.empty();
    return !held_.empty() && reached(held_.begin()->first) ? held_.extract(held_.begin()) : Held::node_type{};
  }

  std::atomic<Ticket> submitted_{0};
  std::atomic<Ticket> finished_{0};
  std::atomic<Ticket> memory_until_{0};
  std::atomic<bool> holding_{false};
  std::mutex mutex_;
  Held held_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
