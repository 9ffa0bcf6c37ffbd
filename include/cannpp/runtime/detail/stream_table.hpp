#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/failures.hpp>
#include <cannpp/runtime/detail/observer.hpp>
#include <cannpp/runtime/detail/stream_state.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// A device's streams, with one state per native stream however many handles name it. Thread-safe; callers
/// have the device bound.
template <Backend B>
class StreamTable {
  struct Bucket;

 public:
  using Native = typename B::NativeStream;

  class alignas(64) Entry : public StreamState<B> {
   public:
    using StreamState<B>::StreamState;

    /// Whether the library made the native stream. Fixed while the caller has a handle.
    [[nodiscard]] bool owned() const noexcept { return owned_; }

   private:
    friend StreamTable;
    Bucket* bucket_ = nullptr;  // Its lock guards the last three members.
    Entry* next_ = nullptr;
    Entry* next_unused_ = nullptr;
    std::size_t handles_ = 0;
    bool owned_ = false;
  };

  StreamTable(B& backend, DeviceHealth& health, CoreCount hardware)
      : backend_{backend}, health_{health}, hardware_{hardware} {}
  StreamTable(const StreamTable&) = delete;
  StreamTable& operator=(const StreamTable&) = delete;

  ~StreamTable() {
    for (Entry* entry = first_.load(); entry != nullptr;) delete std::exchange(entry, entry->next_);
  }

  Entry& create() {
    const Native native = backend_.create_stream();
    Bucket& bucket = bucket_of(native);
    std::unique_lock lock{bucket.mutex};
    recycle_dormant(bucket, lock);
    return open(unused_entry(bucket), native, true);
  }

  Entry& borrow(Native native) {
    Bucket& bucket = bucket_of(native);
    std::unique_lock lock{bucket.mutex};
    if (!bucket.by_native.contains(native)) recycle_dormant(bucket, lock);
    const auto known = bucket.by_native.find(native);
    if (known == bucket.by_native.end()) return open(unused_entry(bucket), native, false);
    Entry& entry = *known->second;
    if (entry.handles_ == 0) {
      open(entry, native, false);
      std::erase(bucket.dormant, &entry);
    } else {
      ++entry.handles_;
    }
    return entry;
  }

  /// A handle on the stream whose captured work goes to `native` at present, or null.
  Entry* borrow_captured(Native native) {
    if (open_captures_.load() == 0) return nullptr;
    for (Entry* entry = first_.load(); entry != nullptr; entry = entry->next_) {
      if (!entry->capturing()) continue;
      const std::lock_guard lock{entry->bucket_->mutex};
      if (!entry->capturing() || entry->native() != native) continue;
      ++entry->handles_;
      return entry;
    }
    return nullptr;
  }

  /// Returns a new capture's number.
  std::uint64_t open_capture() noexcept {
    ++open_captures_;
    return ++captures_;
  }

  void close_capture() noexcept { --open_captures_; }

  void add_handle(Entry& entry) noexcept {
    const std::lock_guard lock{entry.bucket_->mutex};
    ++entry.handles_;
  }

  /// The last handle destroys a stream of ours, and leaves the application's own to run on.
  void drop_handle(Entry& entry) noexcept {
    std::unique_lock lock{entry.bucket_->mutex};
    if (--entry.handles_ > 0) return;
    if (!entry.owned_) {
      entry.detach();
      entry.bucket_->dormant.push_back(&entry);
      lock.unlock();
      return entry.release_finished();
    }
    entry.bucket_->by_native.erase(entry.native());
    lock.unlock();
    if (!entry.timeline.settled()) entry.wait();
    entry.detach();
    reporting("~Stream", [&] { backend_.destroy_stream(entry.native()); });
    recycle(entry);
  }

  /// Waits for one stream's work, whoever owns the stream and whatever happens to it meanwhile. Returns the
  /// ticket up to which failures are due.
  Ticket wait(Entry& entry, const Deadline& deadline = {}) {
    std::unique_lock lock{entry.bucket_->mutex};
    if (!entry.owned_ || entry.handles_ == 0) {
      lock.unlock();
      entry.wait_through_event(deadline);
      // A marker may not tell of a failure. But one from work queued meanwhile may not have stopped the
      // stream yet, and resuming before that would be in vain.
      if (const std::exception_ptr cause = entry.failure.peek()) {
        entry.wait_through_event(deadline);
        entry.failure.make_due(cause, entry.timeline.submitted());
      }
      return entry.timeline.submitted();
    }
    ++entry.handles_;
    lock.unlock();
    const auto drop = [this](Entry* held) { drop_handle(*held); };
    const std::unique_ptr<Entry, decltype(drop)> handle{&entry, drop};
    return entry.wait(deadline);
  }

  /// Throws the first failure. Streams that merely inherited it resume too; any other failure stays pending.
  void synchronize(const HostWait& host, const Deadline& deadline) {
    std::vector<std::pair<Entry*, Ticket>> failed;
    for_each([&](Entry& entry) {
      const Ticket ticket = wait(entry, deadline);
      if (entry.has_failure()) failed.emplace_back(&entry, ticket);
    });
    host.ended();
    health_.throw_if_lost();
    while (!failed.empty()) {
      const auto first = std::ranges::min_element(
          failed, {}, [](const auto& stream) { return stream.first->failure.seen_at(stream.second); });
      if (const std::exception_ptr cause = first->first->take_failure(first->second)) {
        for (const auto& [entry, ticket] : failed) entry->take_failure(ticket, cause);
        throw_async(cause);
      }
      failed.erase(first);
    }
  }

  /// Takes no lock: entries are only ever added.
  template <std::invocable<Entry&> Visit>
  void for_each(const Visit& visit) {
    for (Entry* entry = first_.load(); entry != nullptr; entry = entry->next_) visit(*entry);
  }

 private:
  /// The streams whose native handles hash alike. Threads with streams of their own seldom meet in one.
  struct alignas(64) Bucket {
    std::mutex mutex;
    std::map<Native, Entry*> by_native;
    std::vector<Entry*> dormant;  // The application's streams that no handle names at present.
    Entry* unused = nullptr;
  };

  static constexpr int bucket_bits = 6;
  static constexpr std::size_t max_dormant = 2;

  Bucket& bucket_of(Native native) noexcept {
    constexpr std::uint64_t golden_ratio = 0x9E37'79B9'7F4A'7C15;
    return buckets_[std::hash<Native>{}(native)*golden_ratio >> (64 - bucket_bits)];
  }

  Entry& open(Entry& entry, Native native, bool owned) {
    entry.attach(native);
    entry.owned_ = owned;
    entry.handles_ = 1;
    entry.bucket_->by_native[native] = &entry;
    return entry;
  }

  Entry& unused_entry(Bucket& bucket) {
    if (bucket.unused != nullptr) return *std::exchange(bucket.unused, bucket.unused->next_unused_);
    auto* entry = new Entry{backend_, health_, hardware_};
    entry->bucket_ = &bucket;
    while (!first_.compare_exchange_weak(entry->next_, entry)) {
    }
    return *entry;
  }

  void recycle(Entry& entry) noexcept {
    entry.retire();
    const std::lock_guard lock{entry.bucket_->mutex};
    entry.next_unused_ = std::exchange(entry.bucket_->unused, &entry);
  }

  /// Forgets the oldest finished stream that was once borrowed, if several have piled up. Unlocks meanwhile.
  void recycle_dormant(Bucket& bucket, std::unique_lock<std::mutex>& lock) {
    if (bucket.dormant.size() < max_dormant) return;
    for (Entry* entry : bucket.dormant) {
      const auto known = bucket.by_native.find(entry->native());
      const bool may_return = known != bucket.by_native.end() && known->second == entry;
      // The stream may have stopped, and only this state knows whether that was reported.
      if (StopsOnFailure<B> && may_return) continue;
      entry->update_progress();
      if (!entry->timeline.settled()) continue;
      std::erase(bucket.dormant, entry);
      if (may_return) bucket.by_native.erase(known);
      lock.unlock();
      recycle(*entry);
      return lock.lock();
    }
  }

  B& backend_;
  DeviceHealth& health_;
  CoreCount hardware_;
  std::atomic<Entry*> first_{nullptr};
  std::atomic<std::uint64_t> captures_{0};
  std::atomic<int> open_captures_{0};

  std::array<Bucket, 1 << bucket_bits> buckets_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
