#pragma once

#include <cannpp/backend/cpu/thread_pool.hpp>
#include <cannpp/core/rounding.hpp>

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::cpu {

using cannpp::detail::divide_up;
using cannpp::detail::round_up;

/// How a loop over independent units of work is shared among threads.
struct Job {
  std::size_t units = 1;
  std::size_t grain = 1;  ///< The units that a thread takes at a time.
  std::size_t lanes = 1;  ///< The most threads at once.
  std::size_t steps = 1;  ///< The loop runs this often, each step after all of the one before.
  bool tiny = false;      ///< Cheaper to run than to queue, so the caller runs it if the stream is idle.
  bool eager = false;     ///< One chunk may take long, so other threads are woken from the first.

  double nanoseconds = 0;  ///< A rough estimate for one thread, by which a stream bounds its backlog.

  /// A good split for units of about `unit_nanoseconds` each. Chunks are multiples of `granule` units.
  static Job split(std::size_t units, double unit_nanoseconds, std::size_t threads,
                   std::size_t granule = 1) noexcept {
    constexpr double hand_over = 1200;  // About what it costs to involve another thread.
    constexpr double chunk = 8000;
    const double total = static_cast<double>(units) * unit_nanoseconds;
    if (total < (threads > 1 ? 2 * hand_over : chunk)) return {.units = units, .grain = units, .tiny = true};
    const std::size_t lanes =
        std::min({threads, static_cast<std::size_t>(total / hand_over), divide_up(units, granule)});
    // As many chunks for each thread, so that they finish together.
    const std::size_t turns = static_cast<std::size_t>(total / chunk) / lanes + 1;
    const std::size_t grain = divide_up(units, lanes * turns);
    return {.units = units, .grain = round_up(grain, granule), .lanes = lanes, .nanoseconds = total};
  }
};

namespace detail {

/// The running step of a job. Each lane owns one stretch of the units, so that a thread meets the same data
/// in call after call; a thread that finishes its own helps with the others. The stream's lock guards all but
/// the lanes' cursors.
struct Progress {
  struct alignas(64) Lane {
    std::atomic<std::size_t> next{0};
    std::size_t end = 0;
    bool taken = false;
  };

  Progress(ThreadPool& threads, std::size_t source_id) : pool{threads}, id{source_id} {}

  void start(const Job& started, std::size_t number) noexcept {
    job = started;
    step = number;
    drained = false;
    const std::size_t chunks = divide_up(job.units, job.grain);
    const auto boundary = [&](std::size_t lane) {
      return std::min(chunks * lane / job.lanes * job.grain, job.units);
    };
    for (std::size_t lane = 0; lane < job.lanes; ++lane) {
      lanes[lane].next.store(boundary(lane), std::memory_order_relaxed);
      lanes[lane].end = boundary(lane + 1);
    }
  }

  [[nodiscard]] bool has_room() const noexcept { return !drained && members < job.lanes; }

  std::size_t join(std::size_t preferred) noexcept {
    std::size_t lane = preferred % job.lanes;
    while (lanes[lane].taken) lane = (lane + 1) % job.lanes;
    lanes[lane].taken = true;
    ++members;
    return lane;
  }

  void leave(std::size_t lane, bool found_drained) noexcept {
    lanes[lane].taken = false;
    --members;
    drained = drained || found_drained;
  }

  ThreadPool& pool;
  const std::size_t id;
  std::vector<Lane> lanes;
  Job job;
  std::size_t step = 0;
  std::size_t members = 0;
  bool drained = true;  // Every unit has been handed out.
};

}  // namespace detail

/// One thread's part in a job: `while (const auto chunk = share.next()) ...`
class Share {
 public:
  struct Chunk {
    std::size_t begin;
    std::size_t end;
  };

  /// All of a tiny job.
  explicit Share(std::size_t units) noexcept : whole_{units} {}

  Share(detail::Progress& progress, std::size_t lane) noexcept
      : progress_{&progress}, lane_{lane}, source_{lane} {}

  /// Below `Job::lanes`, and no other thread has it at the moment. So it can index scratch memory.
  [[nodiscard]] std::size_t lane() const noexcept { return lane_; }
  [[nodiscard]] std::size_t step() const noexcept { return progress_ != nullptr ? progress_->step : 0; }
  [[nodiscard]] bool drained() const noexcept { return drained_; }

  /// Fails the stream, as a host function that throws does. Not for a tiny job. The job itself goes on.
  void fail(std::exception_ptr cause) noexcept { failure_ = std::move(cause); }
  [[nodiscard]] const std::exception_ptr& failure() const noexcept { return failure_; }

  /// Empty when nothing is left, or when it is another stream's turn.
  std::optional<Chunk> next() noexcept {
    if (progress_ != nullptr) return next_shared();
    if (std::exchange(drained_, true)) return std::nullopt;
    return Chunk{0, whole_};
  }

 private:
  static constexpr std::size_t chunks_per_turn = 128;

  [[gnu::noinline]] std::optional<Chunk> next_shared() noexcept {
    detail::ThreadPool& pool = progress_->pool;
    const Job& job = progress_->job;
    if (++chunks_ % chunks_per_turn == 0 && pool.others_posted(progress_->id)) return std::nullopt;
    do {
      auto& lane = progress_->lanes[source_];
      const std::size_t begin = lane.next.fetch_add(job.grain, std::memory_order_relaxed);
      if (begin < lane.end) {
        // Not before the second chunk: by then a caller that synchronises at once has come to help.
        if ((chunks_ > 1 || job.eager) && pool.posted(progress_->id)) pool.recruit(job.lanes - 1);
        return Chunk{begin, std::min(begin + job.grain, lane.end)};
      }
      source_ = source_ + 1 < job.lanes ? source_ + 1 : 0;
    } while (source_ != lane_);
    drained_ = true;
    return std::nullopt;
  }

  detail::Progress* progress_ = nullptr;
  std::size_t whole_ = 0;
  std::size_t lane_ = 0;
  std::size_t source_ = 0;
  std::size_t chunks_ = 0;
  bool drained_ = false;
  std::exception_ptr failure_;
};

inline constexpr std::size_t max_body_size = 832;

/// What a job's threads run. The stream stores it by value, without allocating.
template <class Body>
concept JobBody = std::is_nothrow_invocable_v<const Body&, Share&> && std::is_trivially_copyable_v<Body> &&
                  sizeof(Body) <= max_body_size && alignof(Body) <= alignof(std::max_align_t);

}  // namespace cannpp::inline CANNPP_ABI::cpu
