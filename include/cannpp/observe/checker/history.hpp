#pragma once

#include <cannpp/observe/checker/byte_set.hpp>
#include <cannpp/observe/checker/call.hpp>
#include <cannpp/observe/checker/clock.hpp>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// An earlier use that nothing orders before a later one.
struct Race {
  const Use* earlier;
  Lane lane;
  std::optional<Range> merged;  ///< If `earlier` stands for several calls from its line: their bytes.
  const Use* later;
  Range overlap;
};

/// The uses of some memory that later work could still race with.
///
/// A use is dropped once a later one makes it redundant or the host has waited for it, so a loop leaves as
/// much behind as one round does. Strided uses, and reads across many earlier ones, are kept whole, so their
/// cost does not depend on how many pieces they cover.
class History {
 public:
  struct Record {
    std::shared_ptr<const Use> use;
    Epoch epoch;
    bool merged = false;

    friend bool operator==(const Record&, const Record&) = default;
  };

  /// Sets `race` if a use that `past` does not cover collides with `use`. Of several it keeps the latest,
  /// since to wait for that one is to wait for the others on its stream.
  void find_race(const Use& use, const Clock& past, std::optional<Race>& race) const {
    const auto behind = [&](Epoch epoch) { return past.covers(epoch); };
    if (std::ranges::all_of(use.writes ? last_uses_ : last_writes_, behind)) return;
    const auto suspect = [&](const Record& record) {
      return !past.covers(record.epoch) && incompatible(*record.use, use) &&
             (!race || race->earlier->call->serial < record.use->call->serial);
    };
    for (const Record& record : wide_) {
      if (!suspect(record)) continue;
      const Range overlap = first_overlap(record.use->bytes, use.bytes);
      if (!overlap.empty()) race = {record.use.get(), record.epoch.lane, std::nullopt, &use, overlap};
    }
    const Range bounds = use.bytes.bounds();
    for (auto at = segments_.upper_bound(bounds.begin); at != segments_.end(); ++at) {
      const Range range{at->second.begin, at->first};
      if (range.begin >= bounds.end) break;
      for (const Record& record : at->second.records) {
        if (!suspect(record)) continue;
        const Range overlap = use.bytes.run_from(range.begin) & range;
        if (overlap.empty()) continue;
        race = {record.use.get(), record.epoch.lane, record.merged ? std::optional{range} : std::nullopt,
                &use, overlap};
      }
    }
  }

  /// `past` is what the use comes after, and `host` what all later work will come after.
  void add(Record record, const Clock& past, const Clock& host) {
    advance(last_uses_, record.epoch, past);
    if (record.use->writes) advance(last_writes_, record.epoch, past);
    const ByteSet& bytes = record.use->bytes;
    std::erase_if(wide_, [&](const Record& old) {
      if (over(old, host)) return true;
      const ByteSet& covered = old.use->bytes;
      return (bytes.strided() != nullptr ? alike(bytes, covered)
                                         : bytes.bounds().contains(covered.bounds())) &&
             replaces(record, past, old);
    });
    if (bytes.strided() == nullptr && (record.use->writes || !fragmented(bytes.bounds()))) {
      add_run(bytes.bounds(), std::move(record), past, host);
    } else {
      wide_.push_back(std::move(record));
      if (wide_.size() > max_wide) spell_out_oldest(host);
    }
    if (segments_.size() > compact_at_) compact(host);
  }

  /// For memory that has gone back to its pool.
  void forget(Range range) {
    std::erase_if(wide_, [&](const Record& record) { return range.contains(record.use->bytes.bounds()); });
    split_at(range.begin);
    split_at(range.end);
    segments_.erase(segments_.upper_bound(range.begin), segments_.upper_bound(range.end));
  }

 private:
  /// Adjacent bytes with one history.
  struct Segment {
    Address begin;
    std::vector<Record> records;
  };

  using Segments = std::map<Address, Segment>;  // By their ends.

  static constexpr std::size_t max_wide = 256;
  static constexpr std::size_t max_fragments = 8;
  static constexpr std::size_t few_segments = 256;

  static bool over(const Record& record, const Clock& host) noexcept {
    return host.covers(record.epoch) || (record.use->borrowed && record.use->borrowed->owner.expired());
  }

  /// Whether all that would race with `old` races with `record` too, on the bytes that they share.
  static bool replaces(const Record& record, const Clock& past, const Record& old) noexcept {
    return past.covers(old.epoch) && (record.use->writes || !old.use->writes) &&
           (old.use->signal || !record.use->signal);
  }

  static void advance(std::vector<Epoch>& last, Epoch epoch, const Clock& past) {
    if (!last.empty() && last.back() == epoch) return;
    std::erase_if(last, [&](Epoch old) { return past.covers(old); });
    last.push_back(epoch);
  }

  [[nodiscard]] bool fragmented(Range range) const noexcept {
    if (segments_.size() <= max_fragments) return false;
    auto at = segments_.upper_bound(range.begin);
    for (std::size_t count = 0; count < max_fragments; ++count, ++at) {
      if (at == segments_.end() || at->first >= range.end) return false;
    }
    return true;
  }

  void split_at(Address address) {
    const auto at = segments_.upper_bound(address);
    if (at == segments_.end() || at->second.begin >= address) return;
    segments_.emplace_hint(at, address, at->second);
    at->second.begin = address;
  }

  void add_run(Range run, Record record, const Clock& past, const Clock& host) {
    auto at = segments_.upper_bound(run.begin);
    if (at != segments_.end() && Range{at->second.begin, at->first} != run) {
      split_at(run.begin);
      split_at(run.end);
      at = segments_.upper_bound(run.begin);
    }
    const auto redundant = [&](const Record& old) { return over(old, host) || replaces(record, past, old); };
    for (Address reached = run.begin; reached < run.end; reached = at++->first) {
      if (at == segments_.end() || at->second.begin > reached) {
        const Address gap_end = at == segments_.end() ? run.end : std::min(run.end, at->second.begin);
        at = segments_.emplace_hint(at, gap_end, Segment{reached, {}});
      }
      std::vector<Record>& records = at->second.records;
      std::erase_if(records, redundant);
      // NOLINTNEXTLINE(bugprone-use-after-move): that is in the last round.
      records.push_back(at->first == run.end ? std::move(record) : Record{record});
      if (reached > run.begin && std::prev(at)->second.records == records) absorb_previous(at);
    }
  }

  void absorb_previous(Segments::iterator at) {
    at->second.begin = std::prev(at)->second.begin;
    segments_.erase(std::prev(at));
  }

  void spell_out_oldest(const Clock& host) {
    const Record oldest = std::move(wide_.front());
    wide_.erase(wide_.begin());
    Clock past;
    past.set(oldest.epoch);
    const ByteSet& bytes = oldest.use->bytes;
    for (Range run = bytes.run_from(0); !run.empty(); run = bytes.run_from(run.end)) {
      add_run(run, oldest, past, host);
    }
  }

  /// Whether only their bytes tell two records apart, as in a loop that moves through a buffer.
  static bool same_line(const Record& a, const Record& b) noexcept {
    const Call& first = *a.use->call;
    const Call& second = *b.use->call;
    return a.epoch == b.epoch && a.use->writes == b.use->writes && !a.use->borrowed && !b.use->borrowed &&
           first.where.line() == second.where.line() && first.where.file_name() == second.where.file_name() &&
           first.name == second.name && a.use->argument == b.use->argument;
  }

  void compact(const Clock& host) {
    for (auto at = segments_.begin(); at != segments_.end();) {
      std::vector<Record>& records = at->second.records;
      std::erase_if(records, [&](const Record& old) { return over(old, host); });
      if (at != segments_.begin() && std::prev(at)->first == at->second.begin &&
          std::ranges::equal(std::prev(at)->second.records, records, same_line)) {
        for (Record& record : records) record.merged = true;
        absorb_previous(at);
      }
      at = records.empty() ? segments_.erase(at) : std::next(at);
    }
    compact_at_ = std::max(few_segments, 2 * segments_.size());
  }

  Segments segments_;
  std::vector<Record> wide_;                    // Oldest first.
  std::vector<Epoch> last_uses_, last_writes_;  // To come after these is to come after all.
  std::size_t compact_at_ = few_segments;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
