#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/observe/detail/whole_file.hpp>
#include <cannpp/observe/profiler/profile.hpp>
#include <cannpp/observe/profiler/text.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <map>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace detail {

/// Writes the Trace Event Format, with a "process" for each profile and a "thread" for each stream.
class ChromeTrace {
 public:
  explicit ChromeTrace(std::filesystem::path path) : file_{std::move(path)} {
    file_.write(R"({"displayTimeUnit":"ns","traceEvents":[)");
  }

  /// `offset` is where the profile's time 0 lies in the trace.
  void add(const Profile& profile, std::chrono::nanoseconds offset) {
    ++process_;
    tracks_.clear();
    const std::string dropped = profile.dropped.text();
    name("process_name", 0,
         fmt::format("{} device {}{}{}", profile.backend, profile.device, dropped.empty() ? "" : "; ",
                     dropped));
    for (const ProfileRecord& record : profile.records) {
      const std::size_t thread = thread_for(record);
      const std::string phase = record.kind == RecordKind::mark
                                    ? R"("ph":"i","s":"t")"
                                    : R"("ph":"X","dur":)" + microseconds(record.duration);
      event(fmt::format(R"({{"name":{},"cat":"{}",{},"ts":{},"pid":{},"tid":{},"args":{{{}}}}})",
                        json_string(record.name), format_as(record.kind), phase,
                        microseconds(offset + record.start), process_, thread, arguments(record)));
    }
  }

  void finish() {
    file_.write("\n]}\n");
    file_.finish();
  }

 private:
  struct Track {
    std::size_t thread;
    std::vector<std::chrono::nanoseconds> open_until;  // Outermost first.
  };

  /// Perfetto takes a thread whose id is its process's for the main one, and ids to be unique in a trace.
  static constexpr std::size_t first_thread = 1000;

  static std::string microseconds(std::chrono::nanoseconds time) {
    return fmt::format("{}.{:03}", time.count() / 1000, time.count() % 1000);
  }

  static std::string arguments(const ProfileRecord& record) {
    std::string json =
        R"("where":)" + json_string(fmt::format("{}:{}", record.where.file_name(), record.where.line()));
    if (record.bytes > 0) json += fmt::format(R"(,"bytes":{})", record.bytes);
    if (!record.shape.empty()) json += fmt::format(R"(,"shape":"{}")", record.shape);
    return json;
  }

  /// The slices of a thread must nest. A range that only overlaps another goes on a further track.
  std::size_t thread_for(const ProfileRecord& record) {
    std::vector<Track>& tracks = tracks_[record.stream];
    auto track = tracks.begin();
    for (; track != tracks.end(); ++track) {
      auto& open = track->open_until;
      while (!open.empty() && open.back() <= record.start) open.pop_back();
      if (open.empty() || record.end() <= open.back()) break;
    }
    if (track == tracks.end()) {
      name("thread_name", next_thread_,
           fmt::format("stream {}{}", record.stream, tracks.empty() ? "" : ", overlapping"));
      track = tracks.insert(track, {next_thread_++, {}});
    }
    track->open_until.push_back(record.end());
    return track->thread;
  }

  void name(std::string_view what, std::size_t thread, std::string_view text) {
    event(fmt::format(R"({{"name":"{}","ph":"M","pid":{},"tid":{},"args":{{"name":{}}}}})", what, process_,
                      thread, json_string(text)));
  }

  void event(std::string_view json) {
    file_.write(std::exchange(separator_, ",\n"));
    file_.write(json);
  }

  WholeFile file_;
  std::string_view separator_ = "\n";
  std::size_t process_ = 0;
  std::size_t next_thread_ = first_thread;
  std::map<std::size_t, std::vector<Track>> tracks_;
};

}  // namespace detail

/// Writes a trace that Perfetto opens, with several devices' profiles on one time axis. A file of that name
/// is replaced, but only once the new one is whole.
inline void write_chrome_trace(const std::filesystem::path& path, std::span<const Profile> profiles,
                               std::source_location where = std::source_location::current()) {
  detail::located({"write_chrome_trace", where}, [&] {
    std::error_code failure;
    const auto target = std::filesystem::weakly_canonical(detail::absolute_path(path), failure);
    if (failure) detail::refuse_path("write", path, failure);
    if (const auto found = status(target, failure); exists(found) && !is_regular_file(found)) {
      refuse("{:?} exists, and is not a regular file", path.native());
    }
    detail::ChromeTrace trace{target};
    const auto first = std::ranges::min_element(profiles, {}, &Profile::started);
    for (const Profile& profile : profiles) trace.add(profile, profile.started - first->started);
    trace.finish();
  });
}

inline void write_chrome_trace(const std::filesystem::path& path, const Profile& profile,
                               std::source_location where = std::source_location::current()) {
  write_chrome_trace(path, {&profile, 1}, where);
}

}  // namespace cannpp::inline CANNPP_ABI
