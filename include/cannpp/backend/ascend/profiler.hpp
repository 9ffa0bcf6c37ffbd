#pragma once

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/observe/detail/whole_file.hpp>
#include <cannpp/observe/profiler/text.hpp>
#include <cannpp/runtime/device.hpp>

#include <acl/acl_prof.h>

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace ascend::detail {

/// The ranges that are open in CANN's profiler, of which a process has one. Thread-safe.
class Stamps {
 public:
  static Stamps& get() { return cannpp::detail::ProcessLocal<Stamps>::get().value; }

  /// Whether a CannProfiler is running. Somebody else's shows only by handing out a stamp.
  [[nodiscard]] bool ours_is_running() const noexcept { return ours_.load(); }

  void start_range(const void* key, std::string_view label) {
    const std::lock_guard lock{mutex_};
    Stamp stamp = make(label);
    if (!stamp) return;
    std::uint32_t id = 0;
    check(aclprofRangeStart(stamp.get(), &id), "aclprofRangeStart");
    open_.emplace(key, Range{std::move(stamp), id});
  }

  void stop_range(const void* key) {
    const std::lock_guard lock{mutex_};
    if (const auto range = open_.extract(key)) check(aclprofRangeStop(range.mapped().id), "aclprofRangeStop");
  }

  /// With a stream the mark is on the device's timeline too. CANN takes neither a null one nor an empty text.
  void mark(std::string_view label, aclrtStream stream) {
    const std::lock_guard lock{mutex_};
    const Stamp stamp = make(label);
    if (!stamp) return;
    if (stream == nullptr || label.empty()) return check(aclprofMark(stamp.get()), "aclprofMark");
    const std::string text = message(label);
    check(aclprofMarkEx(text.c_str(), text.size(), stream), "aclprofMarkEx");
  }

  void started() noexcept { ours_ = true; }

  /// Ends the open ranges, as CANN wants before it stops, and calls `stop`. Returns how many labels found no
  /// stamp meanwhile.
  std::size_t stopping(const std::invocable auto& stop) noexcept {
    const std::lock_guard lock{mutex_};
    for (const auto& entry : std::exchange(open_, {})) {
      cannpp::detail::reporting("~CannProfiler",
                                [&] { check(aclprofRangeStop(entry.second.id), "aclprofRangeStop"); });
    }
    cannpp::detail::reporting("~CannProfiler", stop);
    ours_ = false;
    return std::exchange(missed_, 0);
  }

 private:
  struct DestroyStamp {
    void operator()(void* stamp) const noexcept { aclprofDestroyStamp(stamp); }
  };
  using Stamp = std::unique_ptr<void, DestroyStamp>;

  struct Range {
    Stamp stamp;
    std::uint32_t id;
  };

  /// CANN checks for 127 bytes, and then copies with room for 126.
  static std::string message(std::string_view label) {
    return cannpp::detail::shortened(cannpp::detail::printable(label.substr(0, 256)), 126);
  }

  /// Null if CANN's profiler is off, or all its 100 stamps are in use.
  Stamp make(std::string_view label) {
    Stamp stamp{aclprofCreateStamp()};
    if (!stamp) {
      take_error_text();
      if (ours_) ++missed_;
      return stamp;
    }
    const std::string text = message(label);
    check(aclprofSetStampTraceMessage(stamp.get(), text.c_str(), static_cast<std::uint32_t>(text.size())),
          "aclprofSetStampTraceMessage");
    return stamp;
  }

  std::mutex mutex_;
  std::atomic<bool> ours_{false};
  std::map<const void*, Range> open_;
  std::size_t missed_ = 0;
};

}  // namespace ascend::detail

/// A range in CANN's profiler, by the host's clock.
class Ascend::NativeRange {
 public:
  explicit NativeRange(std::string_view label) { stamps_.start_range(this, label); }
  NativeRange(const NativeRange&) = delete;
  NativeRange& operator=(const NativeRange&) = delete;

  ~NativeRange() {
    detail::reporting("~ProfileRange", [this] { stamps_.stop_range(this); });
  }

  static bool wanted() { return ascend::detail::Stamps::get().ours_is_running(); }

  static void mark(std::string_view label, std::optional<aclrtStream> stream) {
    ascend::detail::Stamps::get().mark(label, stream.value_or(nullptr));
  }

 private:
  ascend::detail::Stamps& stamps_ = ascend::detail::Stamps::get();  // Of the library that opened the range.
};

namespace ascend {

struct CannProfilerOptions {
  /// ACL_PROF_ flags. ACL_PROF_MSPROFTX, which is for ranges and marks, is always added.
  std::uint64_t data = ACL_PROF_ACL_API | ACL_PROF_TASK_TIME;

  /// Any but ACL_AICORE_NONE adds ACL_PROF_AICORE_METRICS.
  aclprofAicoreMetrics metrics = ACL_AICORE_NONE;
};

/// Runs CANN's own profiler for a scope, with all ranges and marks in it. `msprof --export=on` reads what it
/// leaves in `folder`. A process can run one at a time. Synchronise before it ends, or the data is cut short.
class [[nodiscard]] CannProfiler {
 public:
  CannProfiler(std::vector<Device<Ascend>> devices, const std::filesystem::path& folder,
               const CannProfilerOptions& options = {}, Where where = Where::current())
      : devices_{std::move(devices)} {
    const CallSite site{"CannProfiler", where};
    cannpp::detail::located(site, [&] {
      if (devices_.empty()) refuse("there are no devices to profile");
      std::vector<std::uint32_t> ids;
      ids.reserve(devices_.size());
      for (const auto& device : devices_) ids.push_back(static_cast<std::uint32_t>(device.id(where)));
      const std::string path = cannpp::detail::absolute_path(folder);
      first_device().call(site, [&] { start(ids, path, options); });
    });
  }

  CannProfiler(const CannProfiler&) = delete;
  CannProfiler& operator=(const CannProfiler&) = delete;

  ~CannProfiler() {
    first_device().clean_up("~CannProfiler", [this] {
      const std::size_t missed = stamps_.stopping([this] { check(aclprofStop(config_), "aclprofStop"); });
      release();
      if (missed > 0)
        refuse("{} ranges and marks are missing: CANN has 100 stamps for those open at once", missed);
    });
  }

 private:
  cannpp::detail::DeviceState<Ascend>& first_device() const noexcept {
    return *cannpp::detail::Internals::of(devices_.front());
  }

  void start(std::vector<std::uint32_t>& ids, const std::string& path, const CannProfilerOptions& options) {
    check(aclprofInit(path.c_str(), path.size()), "aclprofInit");
    try {
      const std::uint64_t metrics = options.metrics != ACL_AICORE_NONE ? ACL_PROF_AICORE_METRICS : 0;
      config_ = aclprofCreateConfig(ids.data(), static_cast<std::uint32_t>(ids.size()), options.metrics,
                                    nullptr, options.data | metrics | ACL_PROF_MSPROFTX);
      if (config_ == nullptr) refuse("aclprofCreateConfig failed: {}", detail::take_error_text());
      check(aclprofStart(config_), "aclprofStart");
    } catch (...) {
      release();
      throw;
    }
    stamps_.started();
  }

  void release() const noexcept {
    cannpp::detail::reporting("~CannProfiler", [this] {
      if (config_ != nullptr) check(aclprofDestroyConfig(config_), "aclprofDestroyConfig");
    });
    cannpp::detail::reporting("~CannProfiler", [] { check(aclprofFinalize(), "aclprofFinalize"); });
  }

  std::vector<Device<Ascend>> devices_;
  detail::Stamps& stamps_ = detail::Stamps::get();
  aclprofConfig* config_ = nullptr;
};

}  // namespace ascend
}  // namespace cannpp::inline CANNPP_ABI
