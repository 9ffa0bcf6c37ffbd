#pragma once

#include <cannpp/core/layout.hpp>
#include <cannpp/core/overlap.hpp>
#include <cannpp/core/shape.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace cannpp::inline CANNPP_ABI::detail::checker {

using Address = std::uintptr_t;

struct Range {
  Address begin = 0;
  Address end = 0;

  [[nodiscard]] static Range of(const void* data, std::size_t bytes) noexcept {
    return {reinterpret_cast<Address>(data), reinterpret_cast<Address>(data) + bytes};
  }

  [[nodiscard]] bool empty() const noexcept { return begin >= end; }
  [[nodiscard]] bool contains(Range other) const noexcept { return begin <= other.begin && other.end <= end; }

  friend Range operator&(Range a, Range b) noexcept {
    return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
  }

  friend bool operator==(Range, Range) = default;
};

/// Exactly the bytes of a tensor, whatever its strides, in a space that does not grow with their number.
class ByteSet {
 public:
  explicit ByteSet(Range range) noexcept : bounds_{range} {}

  explicit ByteSet(const Footprint& tensor) : bounds_{tensor.begin(), tensor.end()}, start_{tensor.begin()} {
    if (tensor.layout.contiguous()) return;
    pattern_ = std::make_shared<const Pattern>(tensor);
    if (pattern_->rank == 0) pattern_.reset();
  }

  [[nodiscard]] Range bounds() const noexcept { return bounds_; }

  /// Null if the set has no gaps.
  [[nodiscard]] const Layout* strided() const noexcept { return pattern_ ? &pattern_->layout : nullptr; }

  /// Some adjacent bytes of the set, beginning with its first at or after `from`. Empty if there is none.
  [[nodiscard]] Range run_from(Address from) const noexcept {
    if (!pattern_ || from >= bounds_.end) return {std::max(from, bounds_.begin), bounds_.end};
    const std::size_t offset = std::max(from, bounds_.begin) - start_;
    const Range run = pattern_->run_from(offset, 0, pattern_->rank);
    return Range{start_ + run.begin, start_ + run.end} & bounds_;
  }

  /// The part that lies in `window`, as it appears if the window begins at `to`.
  [[nodiscard]] ByteSet moved(Range window, Address to) const noexcept {
    const Address shift = to - window.begin;
    const Range part = bounds_ & window;
    ByteSet result = *this;
    result.bounds_ = {part.begin + shift, part.end + shift};
    result.start_ += shift;
    return result;
  }

  /// The first run of bytes that is also in another set, of which `next` is the `run_from`.
  [[nodiscard]] Range first_shared(const auto& next, Address from = 0) const {
    for (Range ours = run_from(from); !ours.empty();) {
      const Range theirs = next(ours.begin);
      if (theirs.empty()) break;
      if (theirs.begin < ours.end) return ours & theirs;
      ours = run_from(theirs.begin);
    }
    return {};
  }

  friend Range first_overlap(const ByteSet& a, const ByteSet& b) {
    // This settles the usual slices of a packed tensor without a look at each row.
    if (a.pattern_ && b.pattern_ && !may_overlap(a.footprint(), b.footprint())) return {};
    return a.first_shared([&](Address from) { return b.run_from(from); });
  }

  /// True only of equal sets.
  friend bool alike(const ByteSet& a, const ByteSet& b) noexcept {
    if (a.bounds_ != b.bounds_ || a.start_ != b.start_ || !a.pattern_ || !b.pattern_) return false;
    const auto axes = [](const Pattern& pattern) { return std::span{pattern.axes.data(), pattern.rank}; };
    return a.pattern_->run == b.pattern_->run && std::ranges::equal(axes(*a.pattern_), axes(*b.pattern_));
  }

 private:
  /// Runs of `run` bytes, repeated along each axis. The axes are in order of their steps.
  struct Pattern {
    struct Axis {
      std::size_t step, count;
      std::size_t inner_span;  // Of one repetition. Where it exceeds the step, repetitions interleave.

      friend bool operator==(const Axis&, const Axis&) = default;
    };

    explicit Pattern(const Footprint& tensor)
        : layout{tensor.layout}, element_size{tensor.element_size}, run{element_size} {
      const std::span given{axes.data(), layout.shape().size()};
      for (std::size_t axis = 0; axis < given.size(); ++axis) {
        given[axis] = {static_cast<std::size_t>(layout.broadcast_stride(axis)) * element_size,
                       static_cast<std::size_t>(layout.shape().from_back(axis)), 0};
      }
      if (!std::ranges::is_sorted(given, {}, &Axis::step)) std::ranges::sort(given, {}, &Axis::step);
      std::size_t span = run;
      for (const auto [step, count, unset] : given) {  // Merged in place.
        if (step == 0) continue;
        Axis* const inner = rank > 0 ? &axes[rank - 1] : nullptr;
        if (inner == nullptr && step <= run) {
          run += (count - 1) * step;
        } else if (inner != nullptr && step % inner->step == 0 && step / inner->step <= inner->count) {
          inner->count += (count - 1) * (step / inner->step);
        } else {
          axes[rank++] = {step, count, span};
        }
        span += (count - 1) * step;
      }
    }

    /// Within the repetition of the first `depth` axes that starts at `start`, and ends after `from`.
    [[nodiscard]] Range run_from(Address from, Address start, std::size_t depth) const noexcept {
      if (depth == 0) return {std::max(from, start), start + run};
      const auto& [step, count, inner_span] = axes[depth - 1];
      std::size_t index = from < start + inner_span ? 0 : (from - start - inner_span) / step + 1;
      Range best = run_from(from, start + index * step, depth - 1);
      for (++index; index < count && best.begin > std::max(from, start + index * step); ++index) {
        const Range other = run_from(from, start + index * step, depth - 1);
        if (other.begin < best.begin) best = other;
      }
      return best;
    }

    Layout layout;
    std::size_t element_size;
    std::size_t run;
    std::size_t rank = 0;
    std::array<Axis, max_rank> axes;
  };

  [[nodiscard]] Footprint footprint() const noexcept {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never followed.
    return {reinterpret_cast<const void*>(start_), pattern_->layout, pattern_->element_size};
  }

  Range bounds_;
  Address start_ = 0;  // Of the pattern, which `bounds_` may cut short.
  std::shared_ptr<const Pattern> pattern_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
