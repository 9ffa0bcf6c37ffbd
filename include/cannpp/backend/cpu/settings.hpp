#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/core/host_memory.hpp>
#include <cannpp/core/rounding.hpp>

#include <sched.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

// What the environment and the machine allow.
namespace cannpp::inline CANNPP_ABI::cpu {

inline constexpr std::size_t max_devices = 64;
inline constexpr std::size_t max_threads = 1024;

namespace detail {

/// Removes the text up to the next separator from `text`, and returns it.
inline std::string_view take_field(std::string_view& text, char separator) noexcept {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

inline std::string_view trimmed(std::string_view text) noexcept {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

inline std::optional<std::size_t> parse_count(std::string_view text) noexcept {
  text = trimmed(text);
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return count;
}

/// Empty if the variable is unset or blank.
inline std::string_view environment(const char* variable) noexcept {
  const char* value = std::getenv(variable);
  return trimmed(value != nullptr ? value : "");
}

inline std::optional<std::size_t> count_from_environment(const char* variable, std::size_t most) {
  const std::string_view text = environment(variable);
  if (text.empty()) return std::nullopt;
  const std::size_t count = parse_count(text).value_or(0);
  if (count < 1 || count > most)
    refuse("{} is {:?}, but must be a whole number from 1 to {}", variable, text, most);
  return count;
}

/// The start of a small file; empty if there is none.
inline std::string read_file(const std::string& path) {
  std::string text(4096, '\0');
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  return text;
}

/// One cgroup's CPU quota, rounded up, from the files of version 2 or version 1.
inline std::size_t quota_of_cgroup(const std::string& folder) {
  const std::string text =
      fmt::format("{}{} {}", read_file(folder + "/cpu.max"), read_file(folder + "/cpu.cfs_quota_us"),
                  read_file(folder + "/cpu.cfs_period_us"));
  std::string_view fields = text;
  const std::size_t quota = parse_count(take_field(fields, ' ')).value_or(0);
  const std::size_t period = parse_count(fields).value_or(0);
  return quota > 0 && period > 0 ? cannpp::detail::divide_up(quota, period) : SIZE_MAX;
}

inline std::size_t memory_of_cgroup(const std::string& folder) {
  return parse_count(read_file(folder + "/memory.max") + read_file(folder + "/memory.limit_in_bytes"))
      .value_or(SIZE_MAX);
}

/// The least that `limit_of` finds in this process's cgroups and their ancestors, in the file system under
/// `root`.
inline std::size_t tightest_cgroup(std::string_view controller,
                                   std::size_t (*limit_of)(const std::string& folder),
                                   std::string_view root = "") {
  std::size_t least = SIZE_MAX;
  const std::string memberships = read_file(fmt::format("{}/proc/self/cgroup", root));
  for (std::string_view lines = memberships; !lines.empty();) {
    std::string_view path = take_field(lines, '\n');
    take_field(path, ':');
    const std::string_view controllers = take_field(path, ':');
    bool applies = controllers.empty();  // Version 2 has one hierarchy for all.
    for (std::string_view rest = controllers; !rest.empty() && !applies;)
      applies = take_field(rest, ',') == controller;
    if (!applies) continue;
    std::string folder = fmt::format("{}/sys/fs/cgroup/{}", root, controllers);
    do {
      folder.append(take_field(path, '/')).push_back('/');
      least = std::min(least, limit_of(folder));
    } while (!path.empty());
  }
  return least;
}

inline std::size_t affinity_cpus() noexcept {
  std::array<cpu_set_t, 8> mask{};  // The kernel refuses a mask smaller than its own.
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) return 1;
  return static_cast<std::size_t>(CPU_COUNT_S(sizeof mask, mask.data()));
}

/// The third-level cache that one core reaches. glibc's figure adds up all those of an AMD package.
inline std::size_t cache_bytes() {
  const std::string text = read_file("/sys/devices/system/cpu/cpu0/cache/index3/size");
  std::string_view size = text;
  return parse_count(take_field(size, 'K')).value_or(32768) * 1024;
}

}  // namespace detail

inline std::size_t configured_devices() {
  return detail::count_from_environment("CANNPP_CPU_DEVICES", max_devices).value_or(1);
}

struct Machine {
  std::size_t cpus;     ///< What the affinity mask and the cgroup quota leave.
  std::size_t threads;  ///< How many may compute at once.
  std::size_t memory_bytes;
  std::size_t cache_bytes;  ///< The last level.

  static Machine detect() {
    const std::size_t cpus = std::min(
        {detail::affinity_cpus(), detail::tightest_cgroup("cpu", detail::quota_of_cgroup), max_threads});
    const std::size_t installed = cannpp::detail::physical_memory_bytes();
    return {.cpus = cpus,
            .threads = detail::count_from_environment("CANNPP_CPU_THREADS", max_threads).value_or(cpus),
            .memory_bytes = std::min(installed, detail::tightest_cgroup("memory", detail::memory_of_cgroup)),
            .cache_bytes = detail::cache_bytes()};
  }
};

}  // namespace cannpp::inline CANNPP_ABI::cpu
