#pragma once

#include <cannpp/memory/timeline.hpp>
#include <cannpp/observe/checker/byte_set.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// The buffer that some bytes belong to, for a report.
struct Origin {
  Address base = 0;  ///< 0 for the application's own memory.
  bool pinned = false;
  std::source_location allocated_at{};
};

/// Memory that was borrowed with an owner. Once its views are gone, the library lets the owner go whenever it
/// happens to learn that the work has ended, and the address may come back as other memory.
struct Borrowed {
  std::weak_ptr<const void> views, owner;

  /// Whether an equal address under `later` is certain to be the same memory.
  [[nodiscard]] bool lasts_until(const std::optional<Borrowed>& later) const noexcept {
    return !views.expired() || (later && same_owner(owner, later->owner));
  }
};

struct Call;

/// What a call does with one argument.
struct Use {
  const Call* call;
  std::string argument;
  ByteSet bytes;
  bool writes;
  bool needs_contents;  ///< Whether it is a mistake if nothing wrote the bytes.
  bool signal = false;  ///< By `write_value` or `wait_value`, which are meant to meet.
  Origin origin{};
  std::optional<Borrowed> borrowed{};
  std::optional<std::uint64_t> filled_with{};  ///< What it leaves in each word, if that is known.
};

/// One of the user's calls. It holds no view, so that being checked makes no memory live longer.
struct Call {
  std::string name;
  std::source_location where;
  std::uint64_t serial = 0;
  bool in_sequence = false;  ///< Each use sees what those before it wrote, as in a graph.
  std::vector<Use> uses{};
};

/// Whether the two uses need an order wherever their bytes overlap.
[[nodiscard]] inline bool incompatible(const Use& earlier, const Use& later) noexcept {
  if (later.signal && (earlier.signal || !later.writes)) return false;
  return (earlier.writes || later.writes) &&
         (!earlier.borrowed || earlier.borrowed->lasts_until(later.borrowed));
}

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
