#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/observe/detail/follower.hpp>
#include <cannpp/observe/profiler/log.hpp>
#include <cannpp/observe/profiler/profile.hpp>
#include <cannpp/observe/profiler/text.hpp>
#include <cannpp/runtime/detail/work.hpp>
#include <cannpp/runtime/device.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

struct ProfilerOptions {
  /// Gets each record soon after its work has ended, in the order in which a stream's records end. It runs on
  /// the profiler's thread, and may not call the library. Launches wait for it if it falls far behind.
  std::function<void(const ProfileRecord&)> on_record = nullptr;

  /// How many of the latest records are kept.
  std::size_t max_records = 100'000;

  /// How many native events may exist at once. A record in flight takes two, and a stream at most half.
  std::size_t max_events = 512;

  /// A launch that finds no event free waits for its stream, and so does the destructor. They give up on a
  /// stream that finishes nothing for this long, since it may be waiting for them.
  Timeout patience = std::chrono::seconds{1};
};

namespace detail {

constexpr RecordKind record_kind(WorkKind kind) noexcept {
  switch (kind) {
    case WorkKind::op:
      return RecordKind::op;
    case WorkKind::copy:
      return RecordKind::copy;
    case WorkKind::fill:
      return RecordKind::fill;
    case WorkKind::host_function:
      return RecordKind::host_function;
    case WorkKind::kernel:
      return RecordKind::kernel;
    case WorkKind::graph:
      return RecordKind::graph;
    case WorkKind::signal:
      return RecordKind::signal;
    case WorkKind::native:
      break;
  }
  return RecordKind::native;
}

struct OpenRecord {
  ProfileRecord record;
  std::uint64_t rank = 0;  ///< Counts the records as they start, from 1.
  bool ran = true;
};

/// Puts a stamp before and behind each piece of work and each range, and makes records of them.
template <Backend B>
class Timekeeper final : public Follower<B, OpenRecord> {
 public:
  using Claim = typename Follower<B, OpenRecord>::Claim;

  Timekeeper(const DevicePtr<B>& home, ProfilerOptions options)
      : Follower<B, OpenRecord>{home, {options.max_events, 0, options.patience}},
        log_{options.max_records},
        on_record_{std::move(options.on_record)} {}

  /// Null if the record is dropped. A mark needs no `close`. The caller has the device bound.
  std::unique_ptr<Claim> open(const StreamLease<B>& lease, ProfileRecord record) {
    if (lease.stream.capturing()) {
      log_.drop(&ProfileDrops::captured);
      return nullptr;
    }
    const bool is_mark = record.kind == RecordKind::mark;
    auto claim =
        this->tracker.claim(lease, {is_mark ? 1U : 2U, 0, !is_mark && record.kind != RecordKind::range});
    if (!claim) {
      log_.drop(&ProfileDrops::untimed);
      return nullptr;
    }
    record.stream = claim->stream();
    claim->job->record = std::move(record);
    claim->stamp(lease);
    if (is_mark) ++unfinished_;
    return claim;
  }

  void close(const StreamLease<B>& lease, Claim& claim) noexcept {
    if (lease.stream.capturing()) return log_.drop(&ProfileDrops::captured);
    bool stamped = false;
    this->keeping_failure([&] {
      claim.stamp(lease);
      stamped = true;
      ++unfinished_;
    });
    if (!stamped) log_.drop(&ProfileDrops::failed);
  }

  [[nodiscard]] Profile profile() const {
    Profile profile{B::name, this->device->id, this->tracker.started(), {}, {}, {}};
    log_.copy_to(profile);
    return profile;
  }

  void finish() override {
    if (!std::exchange(on_record_, nullptr)) return;
    // Without a callback nobody is left to miss a record. With one, nobody may ever have seen a Profile.
    const auto missed = unfinished_.load() + static_cast<std::ptrdiff_t>(log_.dropped().untimed);
    if (missed > 0) refuse("the callback missed {} records, for want of events or of patience", missed);
  }

 private:
  void before(const StreamLease<B>& lease, const Work<B>& work) override {
    ProfileRecord record;
    record.kind = record_kind(work.kind);
    record.name = shortened(work.site.name, ProfileLog::max_name_bytes);
    record.bytes = work.bytes;
    record.where = work.site.where;
    const auto output = std::ranges::find_if(work.operands, [](const Operand<B>& operand) {
      return operand.access == Access::write && operand.view != nullptr;
    });
    if (output != work.operands.end() && work.kind != WorkKind::graph) record.shape = output->view->shape();
    if (auto claim = open(lease, std::move(record))) this->park(work, std::move(claim));
  }

  void after(const StreamLease<B>& lease, const Work<B>& work, bool queued) noexcept override {
    const auto claim = this->unpark(work);
    if (!claim) return;
    if (queued) return close(lease, *claim);
    log_.drop(&ProfileDrops::failed);
  }

  void passed(OpenRecord& job, const typename Tracker<B, OpenRecord>::Passage& passage) noexcept override {
    ProfileRecord& record = job.record;
    const auto time = std::chrono::round<std::chrono::nanoseconds>(passage.time);
    job.ran = job.ran && passage.ran;
    if (job.rank == 0) {
      job.rank = ++records_started_;
      record.start = time;
      if (record.kind != RecordKind::mark) return;
    }
    --unfinished_;
    if (!job.ran) return log_.drop(&ProfileDrops::failed);
    record.duration = time - record.start;
    if (on_record_) this->keeping_failure([&] { this->call_user([&] { on_record_(record); }); });
    this->keeping_failure([&] { log_.add(std::move(record), job.rank); });
  }

  ProfileLog log_;
  std::function<void(const ProfileRecord&)> on_record_;
  std::uint64_t records_started_ = 0;
  std::atomic<std::ptrdiff_t> unfinished_{0};  // Briefly negative if a stamp passes before it is counted.
};

}  // namespace detail

/// While it lives, times all work that any thread queues on the device, and all ranges and marks. Any thread
/// may use it. A failure of the work is still thrown by the stream's next synchronising call, not here.
template <Backend B>
class [[nodiscard]] Profiler {
 public:
  explicit Profiler(const Device<B>& device, ProfilerOptions options = {}, Where where = Where::current())
      : timekeeper_{device, {"Profiler", where}, [&](const detail::DevicePtr<B>& home) {
                      if (options.max_events < 8)
                        refuse("max_events is {}, but 8 is the least", options.max_events);
                      return std::make_shared<detail::Timekeeper<B>>(home, std::move(options));
                    }} {}

  /// Waits for the work queued so far, and for its callbacks. Throws what a callback has thrown.
  [[nodiscard]] Profile collect(Timeout timeout = {}, Where where = Where::current()) const {
    timekeeper_.flush({"Profiler::collect", where}, timeout);
    return timekeeper_->profile();
  }

  /// What has been seen to end by now. It never waits, and works on a lost device too.
  [[nodiscard]] Profile peek(Where where = Where::current()) const {
    detail::located({"Profiler::peek", where}, [&] {
      if (timekeeper_->device->inherited()) refuse("this profiler belongs to the parent process");
    });
    return timekeeper_->profile();
  }

 private:
  detail::Following<detail::Timekeeper<B>> timekeeper_;
};

}  // namespace cannpp::inline CANNPP_ABI
