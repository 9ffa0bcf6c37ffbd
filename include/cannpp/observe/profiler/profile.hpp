#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/core/shape.hpp>
#include <cannpp/observe/profiler/text.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace cannpp::inline CANNPP_ABI {

enum class RecordKind { op, copy, fill, host_function, native, kernel, graph, signal, range, mark };

[[nodiscard]] constexpr std::string_view format_as(RecordKind kind) noexcept {
  constexpr std::array names{"operator", "copy",  "fill",   "host function", "native",
                             "kernel",   "graph", "signal", "range",         "mark"};
  return names[static_cast<std::size_t>(kind)];
}

/// One piece of work, range or mark, as the device's clock saw it.
struct ProfileRecord {
  RecordKind kind{};
  std::string name;
  std::size_t stream = 0;            ///< Streams count from 0, in the order of their first record.
  std::chrono::nanoseconds start{};  ///< Since the profiler was made.
  std::chrono::nanoseconds duration{};
  std::size_t bytes = 0;  ///< Of a copy or fill.
  Shape shape;            ///< Of the first tensor written, if there is one.
  std::source_location where;

  [[nodiscard]] std::chrono::nanoseconds end() const noexcept { return start + duration; }
};

/// All records of one kind and name.
struct ProfileRow {
  RecordKind kind{};
  std::string name;
  std::size_t count = 0;
  std::chrono::nanoseconds total{};
  std::chrono::nanoseconds shortest = std::chrono::nanoseconds::max();
  std::chrono::nanoseconds longest{};
  std::size_t bytes = 0;
};

/// How many records a Profile lacks, by cause.
struct ProfileDrops {
  std::size_t evicted = 0;   ///< Pushed out by newer ones. The summary and the callback did get them.
  std::size_t untimed = 0;   ///< No event was free, and waiting for one might never have ended.
  std::size_t failed = 0;    ///< The work failed, or was skipped after a failure.
  std::size_t captured = 0;  ///< The work went into a graph instead of running.

  friend bool operator==(const ProfileDrops&, const ProfileDrops&) = default;

  /// Empty if nothing is missing.
  [[nodiscard]] std::string text() const {
    std::string all;
    const auto add = [&](std::size_t count, std::string_view cause) {
      if (count > 0) all += fmt::format("{}{} {}", all.empty() ? "dropped: " : ", ", count, cause);
    };
    add(evicted, "beyond max_records (still in the summary)");
    add(untimed, "for want of events");
    add(failed, "failed or skipped");
    add(captured, "captured into a graph");
    return all;
  }
};

/// What a Profiler has seen so far. It is plain data, and outlives its device.
struct Profile {
  std::string_view backend;
  int device = 0;
  std::chrono::steady_clock::time_point started;  ///< Time 0 of the records, by the host's clock.
  std::vector<ProfileRecord> records;             ///< By start; a range comes before what it holds.
  std::vector<ProfileRow> summary;                ///< By total time, longest first.
  ProfileDrops dropped;

  /// The summary as lines of text, and a last line if anything was dropped.
  [[nodiscard]] std::string table() const {
    std::size_t width = 4;
    for (const ProfileRow& row : summary) width = std::max(width, detail::printable(row.name).size());
    width = std::min<std::size_t>(width, 48);
    std::string text = fmt::format("{:<{}}  {:<13} {:>9} {:>12} {:>12} {:>12} {:>12} {:>8}\n", "name", width,
                                   "kind", "count", "total ms", "mean us", "min us", "max us", "GB/s");
    for (const ProfileRow& row : summary) {
      const auto micro = [](std::chrono::duration<double, std::micro> time) { return time.count(); };
      const double total = micro(row.total);
      const double speed = row.bytes > 0 && total > 0 ? static_cast<double>(row.bytes) / total / 1e3 : 0;
      text += fmt::format("{:<{}}  {:<13} {:>9} {:>12.3f} {:>12.3f} {:>12.3f} {:>12.3f}{}\n",
                          detail::printable(row.name), width, format_as(row.kind), row.count, total / 1e3,
                          total / static_cast<double>(row.count), micro(row.shortest), micro(row.longest),
                          speed > 0 ? fmt::format(" {:>8.2f}", speed) : "");
    }
    const std::string missing = dropped.text();
    return missing.empty() ? text : text + missing + '\n';
  }
};

}  // namespace cannpp::inline CANNPP_ABI
