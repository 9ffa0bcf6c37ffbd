#pragma once

// What a soak program must produce if its calls ran one after another, and the failures that it is owed.

#include <cannpp/core/error.hpp>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <mutex>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::soak {

/// Ends the process at once, from any thread, with the others where they are for a debugger.
template <class... Values>
void require(bool holds, fmt::format_string<const Values&...> complaint, const Values&... values) {
  if (holds) return;
  std::fflush(stdout);
  fmt::print(stderr, "WRONG: {}\n", fmt::format(complaint, values...));
  std::abort();
}

class Random {
 public:
  explicit Random(std::seed_seq&& seeds) : engine_{seeds} {}

  std::size_t below(std::size_t bound) { return engine_() % bound; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  auto& among(auto& choices) { return choices[below(std::size(choices))]; }

 private:
  std::minstd_rand engine_;
};

/// Both parts are small integers, so that every backend's product is exact.
using Value = std::complex<float>;
using Values = std::vector<Value>;

/// In the model, an element that the library makes no promise about.
inline constexpr Value unknown{std::numeric_limits<float>::quiet_NaN(), 0};

inline Values random_values(Random& random, std::size_t count) {
  Values values(count);
  for (Value& value : values)
    value = {static_cast<float>(random.below(15)) - 7, static_cast<float>(random.below(15)) - 7};
  return values;
}

inline Values product(std::span<const Value> u, std::span<const Value> v, bool conjugate_v) {
  const auto is_small = [](Value value) { return std::abs(value.real()) + std::abs(value.imag()) <= 2048; };
  Values w(u.size());
  std::ranges::transform(u, v, w.begin(), [&](Value a, Value b) {
    return is_small(a) && is_small(b) ? a * (conjugate_v ? std::conj(b) : b) : unknown;
  });
  return w;
}

/// Returns how many elements the model knew.
inline std::size_t compare(std::span<const Value> found, std::span<const Value> expected) {
  std::size_t known = 0;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    const Value is = found[index];
    const Value should = expected[index];
    if (std::isnan(should.real())) continue;
    require(is == should, "element {} of {} is ({}, {}), but the model has ({}, {})", index, expected.size(),
            is.real(), is.imag(), should.real(), should.imag());
    ++known;
  }
  return known;
}

/// The host functions that were made to throw, and how often each failure may still be reported. Thread-safe.
class FailureLedger {
 public:
  using Id = std::size_t;
  static constexpr Id none = 0;
  static constexpr Id any = std::numeric_limits<Id>::max();

  static std::string text_of(Id failure) { return fmt::format("{}{}", prefix, failure); }

  Id open() {
    const std::lock_guard lock{mutex_};
    entries_.emplace_back();
    return entries_.size();
  }

  /// A stream that waits for failed work may report the failure too.
  void spread(Id failure) {
    const std::lock_guard lock{mutex_};
    ++entries_.at(failure - 1).allowed;
  }

  /// Notes a report by a call that could only meet the failure `due`. False if `error` is none of these.
  bool report(const Error& error, Id due) {
    const std::string_view text = error.what();
    const std::size_t start = text.find(prefix);
    if (start == std::string_view::npos) return false;
    const Id failure = std::stoul(std::string{text.substr(start + prefix.size())});
    require(due == any || due == failure, "a call reported the failure of another stream: {}", text);
    const std::lock_guard lock{mutex_};
    Entry& entry = entries_.at(failure - 1);
    require(++entry.reports <= entry.allowed, "a failure was reported again: {}", text);
    return true;
  }

  /// Starts afresh, and returns how many failures nobody heard of.
  std::size_t close() {
    const std::lock_guard lock{mutex_};
    return static_cast<std::size_t>(std::ranges::count(std::exchange(entries_, {}), 0, &Entry::reports));
  }

 private:
  static constexpr std::string_view prefix = "planted failure ";

  struct Entry {
    int allowed = 1;
    int reports = 0;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace cannpp::soak
