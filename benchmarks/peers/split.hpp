#pragma once

#include <omp.h>

#include <algorithm>
#include <cstddef>

namespace cannpp::bench {

/// Calls `work(begin, end)` on each OpenMP thread's part of `count` items, cut at multiples of 16.
void split_over_threads(std::size_t count, const auto& work) {
  // Even a team of one takes time to form.
  if (omp_get_max_threads() == 1) return work(std::size_t{0}, count);
#pragma omp parallel
  {
    const auto threads = static_cast<std::size_t>(omp_get_num_threads());
    const auto thread = static_cast<std::size_t>(omp_get_thread_num());
    const std::size_t granule = count >= 64 * threads ? 16 : 1;
    const std::size_t part = (count + threads * granule - 1) / (threads * granule) * granule;
    if (thread * part < count) work(thread * part, std::min(count, (thread + 1) * part));
  }
}

}  // namespace cannpp::bench
