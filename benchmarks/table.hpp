#pragma once

// Markdown tables of one figure to a row.

#include "timing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

namespace cannpp::bench {

inline void heading(std::string_view topic, std::string_view unit) {
  fmt::print("\n| {} | {} |\n|---|--:|\n", topic, unit);
}

inline void row(std::string_view what, double figure) {
  fmt::print("| {} | {:.{}f} |\n", what, figure, figure < 10 ? 2 : 0);
}

double microseconds(const auto& call) {
  wait_until_quiet();
  return std::min(median_time(call), median_time(call));
}

void nanosecond_row(std::string_view what, const auto& call) { row(what, 1e3 * microseconds(call)); }

}  // namespace cannpp::bench
