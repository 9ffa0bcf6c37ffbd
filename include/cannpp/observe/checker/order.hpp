#pragma once

#include <cannpp/observe/checker/clock.hpp>
#include <cannpp/observe/checker/launch.hpp>
#include <cannpp/observe/checker/open_calls.hpp>
#include <cannpp/observe/checker/report.hpp>
#include <cannpp/observe/checker/signal.hpp>
#include <cannpp/observe/checker/stream_model.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// What is certain to happen before what, among some streams and the host. It knows only the user's calls,
/// and nothing of how far the work has really got.
///
/// Work counts as running the moment that it is queued, unless its stream stands at a wait that no raise has
/// satisfied yet. Then the order is still open, and the work is held until it is settled.
class Order {
 public:
  /// In held work, so found after its call had returned.
  std::deque<Finding> late_findings;

  [[nodiscard]] Lane open_lane(const Actor& actor) {
    if (spare_.empty()) {
      spare_.push_back(streams_.size());
      streams_.emplace_back().past.set({spare_.back(), 1});
    }
    const Lane lane = spare_.back();
    spare_.pop_back();
    streams_[lane].actor = actor;
    return lane;
  }

  /// The host has waited for the stream, which takes no more work.
  void close_lane(Lane lane) {
    host_passes(std::array{mark(lane)});
    spare_.push_back(lane);
  }

  [[nodiscard]] Actor& actor(Lane lane) noexcept { return streams_[lane].actor; }

  /// The mistake that it would be to queue `launch` now, as far as can be told.
  [[nodiscard]] std::optional<Finding> check(Lane lane, const Launch& launch) {
    if (!streams_[lane].held.empty()) return std::nullopt;
    return find_mistake(launch, past_of(lane), actor(lane));
  }

  /// The same for an access by the host. Nothing remains of it, since all later work comes after it.
  [[nodiscard]] std::optional<Finding> check_host(const Launch& access) const {
    return find_mistake(access, host_, {});
  }

  [[nodiscard]] const OpenCalls& open_calls() const noexcept { return open_calls_; }

  /// These two surround the backend's call. `key` pairs them.
  void begin(const void* key, Lane lane, Launch launch) {
    open_calls_.add(key, lane, Run{std::move(launch), streams_[lane].held.empty()});
  }

  void end(const void* key, bool queued) {
    std::optional<OpenCalls::Entry> call = open_calls_.take(key);
    if (!call) return;
    if (!queued) return call->run.launch.count_as_written();  // A part of it may have been.
    queue(call->lane, std::move(call->run));
  }

  /// Both at once.
  void run(Lane lane, Launch launch) { queue(lane, Run{std::move(launch), streams_[lane].held.empty()}); }

  void raise(Lane lane, SignalPtr signal, std::optional<std::uint64_t> value = std::nullopt) {
    queue(lane, Raise{std::move(signal), value});
  }

  void wait(Lane lane, SignalPtr signal, Condition condition = {}) {
    queue(lane, Wait{std::move(signal), condition});
  }

  /// The end of the stream's work so far.
  [[nodiscard]] SignalPtr mark(Lane lane) {
    // A program may poll a held stream any number of times, which must not count as work on it.
    const std::deque<Step>& held = streams_[lane].held;
    const Raise* const last = held.empty() ? nullptr : std::get_if<Raise>(&held.back());
    if (last != nullptr && last->signal->kind == Signal::Kind::mark) return last->signal;
    auto signal = std::make_shared<Signal>(Signal::Kind::mark);
    raise(lane, signal);
    return signal;
  }

  /// The host has seen that the work before these marks has ended.
  void host_passes(std::span<const SignalPtr> marks) {
    for (const SignalPtr& mark : marks) {
      while (!mark->promised_by.empty()) release(*mark->promised_by.begin());
    }
    for (const SignalPtr& mark : marks) host_.widen(*mark->pass(host_, {}));
  }

  /// The signal of the word that is the one use of `access`.
  [[nodiscard]] SignalPtr word(const Launch& access) {
    const Use& use = access.call->uses.front();
    Memory::Word& word = access.memories.front()->words[use.bytes.bounds().begin];
    if (!word.signal || (word.borrowed && !word.borrowed->lasts_until(use.borrowed))) {
      word.signal = std::make_shared<Signal>(Signal::Kind::word);
      recall_last_write(*word.signal, use, access.memories.front()->history);
    }
    word.borrowed = use.borrowed;
    return word.signal;
  }

 private:
  static constexpr std::size_t max_held = 16384;
  static constexpr std::size_t max_late_findings = 64;

  /// Also right for held work: the call that releases it comes after all that the host has seen.
  Clock& past_of(Lane lane) {
    streams_[lane].past.widen(host_);
    return streams_[lane].past;
  }

  [[nodiscard]] std::optional<Finding> find_mistake(const Launch& launch, const Clock& past,
                                                    const Actor& actor) const {
    if (!launch.checked_by) return std::nullopt;
    std::optional<Race> race;
    launch.find_race(past, race);
    for (const OpenCalls::Entry& other : open_calls_.entries()) {
      if (!other.run.checked || past.covers(streams_[other.lane].past.of(other.lane))) continue;
      if (actor.stream == 0 && other.on_this_thread()) continue;  // It may be preparing that work.
      launch.find_race(other.run.launch, other.lane, race);
    }
    if (race) return Finding{race_report(*race, streams_[race->lane].actor, actor), *launch.checked_by};
    const std::optional<Hazard> read = launch.find_unwritten_read(actor);
    return read ? std::optional{Finding{*read, *launch.checked_by}} : std::nullopt;
  }

  /// What wrote a word before it was known as a signal may be what ends a wait.
  void recall_last_write(Signal& word, const Use& use, const History& history) {
    const Use read{use.call, {}, use.bytes, false, false, false, {}, use.borrowed};
    std::optional<Race> last;
    history.find_race(read, {}, last);
    if (!last) return;
    const auto value = last->merged ? std::nullopt : last->earlier->filled_with;
    std::optional<Race> unfinished;
    history.find_race(read, host_, unfinished);
    if (unfinished) return give(last->lane, word, value);
    word.raise({host_, host_.of(last->lane), value});
  }

  template <class Kind>
  void queue(Lane lane, Kind step) {
    constexpr bool raises = std::same_as<Kind, Raise>;
    std::deque<Step>& held = streams_[lane].held;
    if constexpr (raises) step.signal->promised_by.insert(lane);
    if (held.empty() && take(lane, step)) {
      if (raises) advance();
      return;
    }
    if constexpr (std::same_as<Kind, Run>) {
      for (Memory* const memory : step.launch.memories) step.kept.push_back(memory->shared_from_this());
    }
    held.emplace_back(std::move(step));
    // No device queues this much, so something out of sight has long let the stream go on.
    while (held.size() > max_held) release(lane);
  }

  bool take(Lane lane, const Run& run) {
    const auto& [call, memories, checked_by] = run.launch;
    const Clock& past = past_of(lane);
    if (!run.checked && late_findings.size() < max_late_findings) {
      if (auto finding = find_mistake(run.launch, past, actor(lane))) late_findings.push_back(*finding);
    }
    run.launch.count_as_written();
    for (std::size_t index = 0; index < memories.size(); ++index) {
      memories[index]->history.add({{call, &call->uses[index]}, past.of(lane)}, past, host_);
    }
    for (std::size_t index = 0; index < memories.size(); ++index) {
      const Use& use = call->uses[index];
      if (memories[index]->words.empty() || !use.writes || use.signal) continue;
      memories[index]->for_each_word(use.bytes, [&](Signal& word) { give(lane, word, use.filled_with); });
    }
    return true;
  }

  bool take(Lane lane, const Raise& raise) {
    raise.signal->promised_by.erase(raise.signal->promised_by.find(lane));
    give(lane, *raise.signal, raise.value);
    return true;
  }

  bool take(Lane lane, const Wait& wait) {
    const std::optional<Clock> raised = wait.signal->pass(past_of(lane), wait.condition);
    if (raised) streams_[lane].past.widen(*raised);
    return raised.has_value();
  }

  void give(Lane lane, Signal& signal, std::optional<std::uint64_t> value) {
    Clock& past = past_of(lane);
    if (signal.kind != Signal::Kind::mark) announced_.widen(past);
    signal.raise({past, past.of(lane), value});
    past.set({lane, past.of(lane).tick + 1});
  }

  /// Runs all held work that no longer has to wait.
  void advance() {
    for (bool moved = true; std::exchange(moved, false);) {
      for (Lane lane = 0; lane < streams_.size(); ++lane) {
        std::deque<Step>& held = streams_[lane].held;
        while (!held.empty() &&
               std::visit([&](const auto& step) { return take(lane, step); }, held.front())) {
          held.pop_front();
          moved = true;
        }
      }
    }
  }

  /// The held stream has gone on, so another process, the host or a kernel has satisfied its wait, or that of
  /// a stream which it waits for. They may have done so in answer to any raise.
  void release(Lane lane) {
    const Lane satisfied = satisfied_first(streams_, lane);
    streams_[satisfied].past.widen(announced_);
    streams_[satisfied].held.pop_front();
    advance();
  }

  std::deque<StreamModel> streams_;
  std::vector<Lane> spare_;
  OpenCalls open_calls_;
  Clock host_;  // One for all threads, since how they synchronise cannot be seen.
  Clock announced_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
