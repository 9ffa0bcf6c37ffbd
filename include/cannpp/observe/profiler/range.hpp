#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/observe/profiler/native_range.hpp>
#include <cannpp/observe/profiler/profiler.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>
#include <cannpp/runtime/stream.hpp>

#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace detail {

/// A range or mark in each profiler that watches its stream.
template <Backend B>
class Label {
 public:
  using Native = typename NativeRanges<B>::Range;

  /// Null if nobody would hear of it.
  static std::unique_ptr<Label> open(const Stream<B>& stream, RecordKind kind, std::string_view text,
                                     const CallSite& site) {
    const StreamLease<B>& lease = *Internals::of(stream, "stream", site);
    if (!lease.device->observers.any() && !Native::wanted()) [[likely]] {
      return nullptr;
    }
    return lease.device->call(site, [&] {
      auto label = std::make_unique<Label>(lease);
      if (const auto observers = lease.device->observers.current()) {
        for (const auto& observer : *observers) label->tell(observer, kind, text, site);
      }
      if (label->parts_.empty() && !Native::wanted()) return std::unique_ptr<Label>{};
      if (kind == RecordKind::range) {
        label->native_.emplace(text);
      } else {
        Native::mark(text, lease.stream.capturing() ? std::nullopt : std::optional{lease.stream.native()});
      }
      return label;
    });
  }

  explicit Label(const StreamLease<B>& lease) noexcept : lease_{lease} {}

  /// Ends a range. A forked child leaves it alone, since its locks may be held forever.
  static void close(std::unique_ptr<Label> label) noexcept {
    if (label->lease_.device->inherited()) {
      std::ignore = label.release();
      return;
    }
    label->lease_.device->clean_up("~ProfileRange", [&] {
      label->native_.reset();
      for (const auto& [timekeeper, claim] : label->parts_) {
        if (claim && !timekeeper->tracker.closed()) timekeeper->close(label->lease_, *claim);
      }
    });
  }

 private:
  struct Part {
    std::shared_ptr<Timekeeper<B>> timekeeper;
    std::unique_ptr<typename Timekeeper<B>::Claim> claim;
  };

  void tell(const std::shared_ptr<Observer<B>>& observer, RecordKind kind, std::string_view text,
            const CallSite& site) {
    const auto timekeeper = std::dynamic_pointer_cast<Timekeeper<B>>(observer);
    if (!timekeeper) return;
    ProfileRecord record;
    record.kind = kind;
    record.name = shortened(text, ProfileLog::max_name_bytes);
    record.where = site.where;
    parts_.push_back({timekeeper, timekeeper->open(lease_, std::move(record))});
  }

  const StreamLease<B> lease_;
  std::vector<Part> parts_;
  std::optional<Native> native_;
};

}  // namespace detail

/// Gives a name to the work that is queued on a stream during its life, by anyone. It does nothing unless a
/// profiler is running. Ranges may nest or overlap, and end on any thread.
///
/// It counts as a handle on the stream, so a borrowed native stream must outlive it.
template <Backend B>
class [[nodiscard]] ProfileRange {
 public:
  ProfileRange(const Stream<B>& stream, std::string_view label, Where where = Where::current())
      : label_{detail::Label<B>::open(stream, RecordKind::range, label, {"ProfileRange", where})} {}

  ProfileRange(const ProfileRange&) = delete;
  ProfileRange& operator=(const ProfileRange&) = delete;

  ~ProfileRange() {
    if (label_) detail::Label<B>::close(std::move(label_));
  }

 private:
  std::unique_ptr<detail::Label<B>> label_;
};

/// Gives a name to the moment at which the stream has finished the work queued so far. Asynchronous.
template <Backend B>
void profile_mark(const Stream<B>& stream, std::string_view label, Where where = Where::current()) {
  detail::Label<B>::open(stream, RecordKind::mark, label, {"profile_mark", where});
}

}  // namespace cannpp::inline CANNPP_ABI
