#pragma once

#include <cannpp/observe/checker/call.hpp>
#include <cannpp/observe/checker/clock.hpp>
#include <cannpp/observe/checker/history.hpp>
#include <cannpp/observe/checker/memory_map.hpp>
#include <cannpp/observe/checker/report.hpp>

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// A call, and the memory that each of its uses goes to.
struct Launch {
  std::shared_ptr<Call> call;
  std::vector<Memory*> memories{};  ///< The call's views keep them alive.
  std::optional<int> checked_by{};  ///< The device whose Checker is to hear of its mistakes.

  void find_race(const Clock& past, std::optional<Race>& race) const {
    for (std::size_t index = 0; index < memories.size(); ++index) {
      memories[index]->history.find_race(call->uses[index], past, race);
    }
  }

  /// With a call that another thread is making on `lane` at this very moment.
  void find_race(const Launch& other, Lane lane, std::optional<Race>& race) const {
    for (std::size_t ours = 0; ours < memories.size(); ++ours) {
      for (std::size_t theirs = 0; theirs < other.memories.size(); ++theirs) {
        const Use& later = call->uses[ours];
        const Use& earlier = other.call->uses[theirs];
        if (race || memories[ours] != other.memories[theirs] || !incompatible(earlier, later)) continue;
        const Range overlap = first_overlap(earlier.bytes, later.bytes);
        if (!overlap.empty()) race = {&earlier, lane, std::nullopt, &later, overlap};
      }
    }
  }

  [[nodiscard]] std::optional<Hazard> find_unwritten_read(const Actor& actor) const {
    std::map<const Memory*, Unwritten> so_far;  // What would be left after the steps of a sequence.
    for (std::size_t index = 0; index < memories.size(); ++index) {
      const Use& use = call->uses[index];
      Memory& memory = *memories[index];
      if (!use.needs_contents && !(use.writes && call->in_sequence)) continue;
      Range gap = memory.unwritten.first_in(use.bytes);
      if (!gap.empty() && call->in_sequence) {
        Unwritten& left = so_far.try_emplace(&memory, memory.unwritten).first->second;
        if (use.writes) left.write(use.bytes);
        gap = left.first_in(use.bytes);
      }
      if (!gap.empty()) return unwritten_report(use, gap, actor);
    }
    return std::nullopt;
  }

  void count_as_written() const {
    for (std::size_t index = 0; index < memories.size(); ++index) {
      if (call->uses[index].writes) memories[index]->unwritten.write(call->uses[index].bytes);
    }
  }
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
