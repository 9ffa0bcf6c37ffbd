#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/observe/checker/byte_set.hpp>
#include <cannpp/observe/checker/call.hpp>
#include <cannpp/observe/checker/history.hpp>
#include <cannpp/observe/checker/signal.hpp>
#include <cannpp/observe/checker/unwritten.hpp>
#include <cannpp/observe/checker/weak_map.hpp>

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// What is known about one buffer's bytes.
struct Memory : std::enable_shared_from_this<Memory> {
  /// A word that value waits look at.
  struct Word {
    SignalPtr signal;
    std::optional<Borrowed> borrowed;
  };

  History history;
  Unwritten unwritten;
  std::map<Address, Word> words;

  template <std::invocable<Signal&> Visit>
  void for_each_word(const ByteSet& bytes, const Visit& visit) const {
    constexpr Address size = sizeof(std::uint64_t);
    auto at = words.lower_bound(bytes.bounds().begin / size * size);
    for (; at != words.end() && at->first < bytes.bounds().end; ++at) {
      if (!(bytes.run_from(at->first) & Range{at->first, at->first + size}).empty())
        visit(*at->second.signal);
    }
  }
};

/// Finds memory by its address, so that a borrowed view or a plain range is one with the buffer that it lies
/// in. Each buffer starts afresh, so a block that the pool hands out again has no past.
class MemoryMap {
 public:
  void add_buffer(Range range, const Origin& origin, int device) {
    auto memory = std::make_shared<Memory>();
    memory->unwritten = Unwritten{range};
    regions_[range.end] = {range.begin, range.begin, origin, std::move(memory), device, host_functions_};
  }

  /// Physical memory may appear at several addresses, and is known by the first.
  void add_mapping(Range range, const Origin& origin, const std::shared_ptr<const void>& identity) {
    if (region_at(range.begin) != regions_.end()) return;
    auto& [first, memory] = physical_[identity];
    if (!memory) first = range.begin, memory = std::make_shared<Memory>();
    regions_[range.end] = {range.begin, first, origin, memory};
  }

  /// The addresses mean nothing else until all work on them has ended.
  void remove(Range range) {
    if (const auto at = region_at(range.begin); at != regions_.end()) {
      regions_.erase(at);
    } else {
      elsewhere_->history.forget(range);
      auto& words = elsewhere_->words;
      words.erase(words.lower_bound(range.begin), words.lower_bound(range.end));
    }
  }

  /// Calls `keep(use, memory)` for each part of `use` that lies in another piece of memory.
  template <std::invocable<Use, Memory&> Keep>
  void locate(Use&& use, const Keep& keep) {
    const Range bounds = use.bytes.bounds();
    auto at = region_at(bounds.begin);
    if (at == regions_.end()) return keep(std::move(use), *elsewhere_);
    use.borrowed.reset();  // An owner has no say in the life of a buffer.
    if (const Region& region = at->second; region.known_at == region.begin && bounds.end <= at->first) {
      if (region.origin.pinned && region.host_functions != host_functions_) region.memory->unwritten = {};
      use.origin = region.origin;
      return keep(std::move(use), *region.memory);
    }
    for (; at != regions_.end() && at->second.begin < bounds.end; ++at) {
      const Region& region = at->second;
      Use part = use;
      part.bytes = use.bytes.moved({region.begin, at->first}, region.known_at);
      part.origin = region.origin;
      part.origin.base += region.known_at - region.begin;
      keep(std::move(part), *region.memory);
    }
  }

  /// Nothing says what a host function writes, so all pinned memory so far counts as written.
  void note_host_function() noexcept { ++host_functions_; }

  void count_buffer_as_written(Address address) {
    if (const auto at = region_at(address); at != regions_.end()) at->second.memory->unwritten = {};
  }

  template <std::predicate<int> Chosen>
  void count_as_written(const Chosen& device_is_chosen) {
    for (const auto& [end, region] : regions_) {
      if (device_is_chosen(region.device)) region.memory->unwritten = {};
    }
  }

 private:
  struct Region {
    Address begin = 0;
    Address known_at = 0;
    Origin origin;
    std::shared_ptr<Memory> memory;
    int device = 0;
    std::uint64_t host_functions = 0;  // Queued before it was allocated.
  };

  using Regions = std::map<Address, Region>;  // By their ends.

  Regions::iterator region_at(Address address) {
    const auto at = regions_.upper_bound(address);
    return at != regions_.end() && at->second.begin <= address ? at : regions_.end();
  }

  Regions regions_;
  WeakMap<std::pair<Address, std::shared_ptr<Memory>>> physical_;
  std::shared_ptr<Memory> elsewhere_ = std::make_shared<Memory>();  // The application's, and older buffers.
  std::uint64_t host_functions_ = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
