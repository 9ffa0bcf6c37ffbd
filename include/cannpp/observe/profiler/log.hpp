#pragma once

#include <cannpp/observe/profiler/profile.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// The latest records, and a summary of all. Its size is bounded. Thread-safe.
class ProfileLog {
 public:
  static constexpr std::size_t max_name_bytes = 1024;
  static constexpr std::size_t max_rows = 4096;

  explicit ProfileLog(std::size_t max_records) : max_records_{max_records} {}

  /// `rank` orders records that start at the same tick of the clock.
  void add(ProfileRecord record, std::uint64_t rank) {
    const std::lock_guard lock{mutex_};
    ProfileRow& row = row_of(record.kind, record.name);
    ++row.count;
    row.total += record.duration;
    row.shortest = std::min(row.shortest, record.duration);
    row.longest = std::max(row.longest, record.duration);
    row.bytes += record.bytes;
    records_.push_back({std::move(record), rank});
    if (records_.size() <= max_records_) return;
    records_.pop_front();
    ++dropped_.evicted;
  }

  void drop(std::size_t ProfileDrops::* cause) noexcept {
    const std::lock_guard lock{mutex_};
    ++(dropped_.*cause);
  }

  [[nodiscard]] ProfileDrops dropped() const noexcept {
    const std::lock_guard lock{mutex_};
    return dropped_;
  }

  void copy_to(Profile& profile) const {
    std::unique_lock lock{mutex_};
    std::vector<Ranked> records(records_.begin(), records_.end());
    for (const auto& [key, row] : rows_) profile.summary.push_back(row);
    profile.dropped = dropped_;
    lock.unlock();

    std::ranges::sort(records, {},
                      [](const Ranked& entry) { return std::pair{entry.record.start, entry.rank}; });
    profile.records.reserve(records.size());
    for (Ranked& entry : records) profile.records.push_back(std::move(entry.record));
    std::ranges::sort(profile.summary, std::greater{},
                      [](const ProfileRow& row) { return std::tie(row.total, row.kind, row.name); });
  }

 private:
  struct Ranked {
    ProfileRecord record;
    std::uint64_t rank;
  };

  /// Labels such as "step 17" never repeat, so past a point new ones share a row.
  ProfileRow& row_of(RecordKind kind, std::string_view name) {
    const auto known = rows_.find(std::tuple{kind, name});
    if (known != rows_.end()) return known->second;
    const bool is_label = kind == RecordKind::range || kind == RecordKind::mark;
    std::size_t& rows = is_label ? label_rows_ : work_rows_;
    const std::string key{rows++ < max_rows ? name : "(others)"};
    return rows_.try_emplace({kind, key}, ProfileRow{kind, key}).first->second;
  }

  const std::size_t max_records_;
  mutable std::mutex mutex_;
  std::deque<Ranked> records_;
  std::map<std::tuple<RecordKind, std::string>, ProfileRow, std::less<>> rows_;
  std::size_t label_rows_ = 0;  // Counted apart, so that labels cannot crowd out an operator.
  std::size_t work_rows_ = 0;
  ProfileDrops dropped_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
