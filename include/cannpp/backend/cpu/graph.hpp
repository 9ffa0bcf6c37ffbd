#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/backend/cpu/job.hpp>
#include <cannpp/backend/cpu/queue.hpp>
#include <cannpp/backend/cpu/task.hpp>
#include <cannpp/core/backend.hpp>
#include <cannpp/runtime/graph_backend.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace cpu::detail {

/// A recorded job, or a host function.
struct Step {
  Job job;
  Task::Invoke invoke = nullptr;
  std::vector<std::max_align_t> body;
  const bool* taken = nullptr;  ///< Whether the running replay takes the step's branch. Null outside any.
  HostCall* host_call = nullptr;

  [[nodiscard]] bool tiny() const noexcept { return job.tiny && job.steps == 1; }

  void operator()(Share& share) const noexcept {
    if (taken == nullptr || *taken) return invoke(body.data(), share);
    while (share.next()) {
    }
  }
};

/// Runs tiny steps back to back, as one job.
struct TinySteps {
  static constexpr std::ptrdiff_t max_steps = 32;  ///< An idle stream runs them with its lock held.
  std::span<const Step> steps;

  void operator()(Share& share) const noexcept {
    while (share.next()) {
      for (const Step& step : steps) {
        Share whole{step.job.units};
        step(whole);
      }
    }
  }
};

/// Decides a branch, for the steps of both its sides.
struct Decision {
  BranchCondition condition;
  const bool* reached;
  std::array<bool, 2>* sides;

  void operator()(Share& share) const noexcept {
    while (share.next()) {
      *sides = {};
      if (reached != nullptr && !*reached) continue;
      const std::int64_t value = condition.wide ? *static_cast<const std::int64_t*>(condition.value)
                                                : *static_cast<const std::int32_t*>(condition.value);
      const unsigned ordering = value < condition.constant ? 1 : value == condition.constant ? 2 : 4;
      (*sides)[(static_cast<unsigned>(condition.comparison) & ordering) != 0 ? 0 : 1] = true;
    }
  }
};

}  // namespace cpu::detail

/// The steps in the order in which they were recorded, which is one that all the events allow. A replay runs
/// them one after another on its stream, each with the threads that it was planned for.
template <>
class NativeGraph<Cpu> final : cpu::detail::JobSink {
 public:
  explicit NativeGraph(Cpu& /*backend*/) {}

  [[nodiscard]] const NativeGraph* native() const noexcept { return this; }

  void begin_capture(cpu::Queue* stream) {
    streams_.push_back(stream);
    stream->captured_by = this;
  }

  static void record(cpu::Queue* /*stream*/, cpu::Marker* /*event*/) noexcept {}

  void wait(cpu::Queue* stream, cpu::Marker* /*event*/) {
    if (stream->captured_by == nullptr) begin_capture(stream);
  }

  void launch_host(cpu::Queue* /*stream*/, HostCall& call) {
    const std::lock_guard lock{mutex_};
    open_->emplace_back().host_call = &call;
  }

  void task(cpu::Queue* stream, const Section<Cpu>& work) {
    close_segment();
    work(stream);
    tasks_.push_back(segments_.size());
    close_segment();
  }

  cpu::Queue* begin_build(cpu::Queue* stream) {
    begin_capture(stream);
    return stream;
  }

  cpu::Queue* branch(cpu::Queue* stream, const BranchCondition& condition, const Section<Cpu>& then,
                     const Section<Cpu>& otherwise) {
    std::array<bool, 2>& sides = branches_.emplace_back();
    const bool* const reached = std::exchange(taken_, nullptr);
    stream->submit({.tiny = true}, cpu::detail::Decision{condition, reached, &sides});
    taken_ = &sides.front();
    then(stream);
    taken_ = &sides.back();
    otherwise(stream);
    taken_ = reached;
    return stream;
  }

  static cpu::Queue* parallel(cpu::Queue* stream, const Section<Cpu>& first, const Section<Cpu>& second) {
    return second(first(stream));
  }

  void end(cpu::Queue* /*stream*/) { close_segment(); }

  void discard() noexcept {
    for (cpu::Queue* stream : std::exchange(streams_, {})) stream->captured_by = nullptr;
  }

  void launch(cpu::Queue* stream, HostCall* herald) const {
    if (herald != nullptr) {
      stream->submit({.tiny = true}, [herald](cpu::Share& share) noexcept {
        while (share.next()) herald->run();
      });
    }
    for (const auto& segment : segments_) queue(*stream, *segment);
  }

  std::shared_ptr<const void> update(cpu::Queue* stream, std::size_t task, const Section<Cpu>& work) {
    open_ = std::make_shared<Segment>();
    begin_capture(stream);
    try {
      work(stream);
    } catch (...) {
      discard();
      throw;
    }
    discard();
    return std::exchange(segments_[tasks_[task]], std::move(open_));
  }

 private:
  using Step = cpu::detail::Step;

  /// Queued replays point into a segment, so a task has one of its own, and an update replaces it whole.
  using Segment = std::vector<Step>;

  void add(const cpu::Job& job, const void* body, std::size_t body_size,
           cpu::detail::Task::Invoke invoke) override {
    Step step{job, invoke, std::vector<std::max_align_t>(cpu::divide_up(body_size, sizeof(std::max_align_t))),
              taken_};
    std::memcpy(step.body.data(), body, body_size);
    const std::lock_guard lock{mutex_};
    open_->push_back(std::move(step));
  }

  void close_segment() {
    const std::lock_guard lock{mutex_};
    segments_.push_back(std::exchange(open_, std::make_shared<Segment>()));
  }

  static void queue(cpu::Queue& stream, const Segment& steps) {
    for (auto step = steps.begin(); step != steps.end();) {
      const auto limit = step + std::min(cpu::detail::TinySteps::max_steps, steps.end() - step);
      if (const auto end = std::find_if(step, limit, [](const Step& next) { return !next.tiny(); });
          end != step) {
        stream.submit({.tiny = true}, cpu::detail::TinySteps{{std::exchange(step, end), end}});
      } else if (const Step& single = *step++; single.host_call != nullptr) {
        stream.launch_host(*single.host_call);
      } else {
        stream.submit(single.job, [&single](cpu::Share& share) noexcept { single(share); });
      }
    }
  }

  std::vector<std::shared_ptr<const Segment>> segments_;
  std::vector<std::size_t> tasks_;  // Their places among the segments.
  std::deque<std::array<bool, 2>> branches_;

  // While recording.
  std::mutex mutex_;
  std::shared_ptr<Segment> open_ = std::make_shared<Segment>();
  std::vector<cpu::Queue*> streams_;
  const bool* taken_ = nullptr;
};

static_assert(HasGraphs<Cpu>);

}  // namespace cannpp::inline CANNPP_ABI
