#pragma once

#include <cannpp/observe/checker/byte_set.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// The bytes of a buffer that nothing has written yet.
class Unwritten {
 public:
  Unwritten() = default;
  explicit Unwritten(Range all) : gaps_{{all.end, all.begin}} {}

  /// Empty if all of `bytes` were written.
  [[nodiscard]] Range first_in(const ByteSet& bytes) {
    if (known_written(bytes)) return {};
    const Range gap = next_in(bytes, 0);
    if (gap.empty()) remember(bytes);
    return gap;
  }

  void write(const ByteSet& bytes) {
    if (known_written(bytes)) return;
    for (Range cut = next_in(bytes, 0); !cut.empty(); cut = next_in(bytes, cut.end)) {
      const auto gap = gaps_.upper_bound(cut.begin);
      if (gap->second < cut.begin) gaps_.emplace_hint(gap, cut.begin, gap->second);
      gap->second = cut.end;
      if (gap->first == cut.end) gaps_.erase(gap);
    }
    remember(bytes);
  }

 private:
  static constexpr std::size_t max_remembered = 256;

  [[nodiscard]] Range next_in(const ByteSet& bytes, Address start) const {
    const auto next_gap = [&](Address from) {
      const auto gap = gaps_.upper_bound(from);
      return gap == gaps_.end() ? Range{} : Range{std::max(from, gap->second), gap->first};
    };
    return bytes.first_shared(next_gap, start);
  }

  [[nodiscard]] bool known_written(const ByteSet& bytes) const noexcept {
    if (gaps_.empty()) return true;
    return bytes.strided() != nullptr &&
           std::ranges::any_of(written_, [&](const ByteSet& known) { return alike(known, bytes); });
  }

  /// A padded tensor leaves a gap after each row for good, which its next use should not have to step over.
  void remember(const ByteSet& bytes) {
    if (bytes.strided() == nullptr) return;
    if (written_.size() == max_remembered) written_.erase(written_.begin());
    written_.push_back(bytes);
  }

  std::map<Address, Address> gaps_;  // From end to beginning.
  std::vector<ByteSet> written_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
