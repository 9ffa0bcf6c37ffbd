#pragma once

#include <cannpp/observe/checker/clock.hpp>
#include <cannpp/runtime/detail/signal_use.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail::checker {

/// What a wait asks of a word.
struct Condition {
  Until until = Until::equal;
  std::uint64_t value = 0;
};

/// Something that one stream raises and others wait for.
class Signal {
 public:
  enum class Kind {
    mark,    ///< Raised once and for good: one record of an event, or the point that the host waits for.
    notify,  ///< A flag, which the wait that passes it lowers.
    word,    ///< A raise stores a value.
  };

  struct Raise {
    Clock past;
    Epoch epoch;
    std::optional<std::uint64_t> value;  ///< Unknown if a copy or kernel wrote the word.
  };

  explicit Signal(Kind of) noexcept : kind{of} {}

  const Kind kind;

  /// The streams that have queued a raise behind a wait of their own.
  std::multiset<Lane> promised_by;

  void raise(Raise raise) {
    // Waits in another process use up raises unseen. To forget old ones can only order more.
    if (raises_.size() == max_raises) raises_.erase(raises_.begin());
    raises_.push_back(std::move(raise));
  }

  /// What a waiter with the given past is certain to come after. Nothing if it has to wait for a later raise.
  [[nodiscard]] std::optional<Clock> pass(const Clock& waiter, Condition condition) {
    if (raises_.empty()) return std::nullopt;
    if (kind == Kind::mark) return raises_.front().past;
    return kind == Kind::notify ? pass_notify(waiter) : pass_word(waiter, condition);
  }

 private:
  static constexpr std::size_t max_raises = 256;

  /// Any raise may be the one that the waiter sees. It lowers all that are certain to be there, or else one;
  /// and the next wait, which needs a further raise, comes after that one too.
  [[nodiscard]] Clock pass_notify(const Clock& waiter) {
    Clock certain = raises_.front().past;
    for (const Raise& raise : raises_) certain.narrow(raise.past);
    if (std::erase_if(raises_, [&](const Raise& raise) { return waiter.covers(raise.epoch); }) == 0) {
      if (raises_.size() > 1) raises_[1].past.widen(raises_[0].past);
      raises_.erase(raises_.begin());
    }
    return certain;
  }

  /// Any acceptable value may be the one that the waiter sees, unless it is certain to have been replaced.
  [[nodiscard]] std::optional<Clock> pass_word(const Clock& waiter, Condition condition) const {
    std::optional<Clock> certain;
    Clock replaced;
    for (std::size_t index = raises_.size(); index-- > 0;) {
      const auto& [past, epoch, value] = raises_[index];
      if (replaced.covers(epoch)) continue;
      if (value && satisfies(*value, condition.until, condition.value)) {
        if (!certain) certain = past;
        certain->narrow(past);
      }
      if (waiter.covers(epoch)) replaced.widen(past);
    }
    return certain;
  }

  std::vector<Raise> raises_;
};

using SignalPtr = std::shared_ptr<Signal>;

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
