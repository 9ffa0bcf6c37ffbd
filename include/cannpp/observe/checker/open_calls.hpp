#pragma once

#include <cannpp/observe/checker/byte_set.hpp>
#include <cannpp/observe/checker/clock.hpp>
#include <cannpp/observe/checker/stream_model.hpp>

#include <algorithm>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// The calls that are inside the backend at this moment. No lock is held there, so other calls can meet them.
class OpenCalls {
 public:
  struct Entry {
    const void* key;
    Lane lane;
    Run run;
    std::thread::id thread = std::this_thread::get_id();

    [[nodiscard]] bool on_this_thread() const noexcept { return thread == std::this_thread::get_id(); }
  };

  void add(const void* key, Lane lane, Run run) { entries_.push_back({key, lane, std::move(run)}); }

  [[nodiscard]] std::optional<Entry> take(const void* key) {
    const auto at = std::ranges::find(entries_, key, &Entry::key);
    if (at == entries_.end()) return std::nullopt;
    Entry taken = std::move(*at);
    entries_.erase(at);
    return taken;
  }

  [[nodiscard]] std::span<const Entry> entries() const noexcept { return entries_; }

  /// Whether this thread is inside a call that has declared some of these bytes, as in `submit_native`.
  [[nodiscard]] bool declared_by_caller(const ByteSet& bytes) const {
    const auto overlaps = [&](const Use& use) { return !first_overlap(use.bytes, bytes).empty(); };
    return std::ranges::any_of(entries_, [&](const Entry& call) {
      return call.on_this_thread() && std::ranges::any_of(call.run.launch.call->uses, overlaps);
    });
  }

 private:
  std::vector<Entry> entries_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
