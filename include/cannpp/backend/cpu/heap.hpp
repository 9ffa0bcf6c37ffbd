#pragma once

#include <cannpp/memory/asan.hpp>

#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace cannpp::inline CANNPP_ABI::cpu::detail {

/// Where Cpu's memory comes from. Thread-safe.
///
/// Large allocations would all start a page, and so tensors that are walked side by side would compete for
/// one set of the first-level cache. They start at staggered places in their first page instead. Those are
/// odd cache lines, and all other allocations start at even ones, which is how `free` tells them apart.
class Heap {
 public:
  /// Null when memory has run out.
  void* allocate(std::size_t bytes) noexcept {
    const bool large = bytes >= 32 * page;
    const bool huge = bytes >= huge_page;
    // AddressSanitizer guards only the true ends of an allocation.
    const std::size_t lead = large && !cannpp::detail::asan::present() ? next_lead() : 0;
    void* start = nullptr;
    if (::posix_memalign(&start, huge ? huge_page : large ? page : 2 * line, lead + bytes) != 0)
      return nullptr;
    if (huge) ::madvise(start, lead + bytes, MADV_HUGEPAGE);
    return static_cast<std::byte*>(start) + lead;
  }

  static void free(void* data) noexcept {
    const auto address = reinterpret_cast<std::uintptr_t>(data);
    std::free(static_cast<std::byte*>(data) - (address / line % 2 == 1 ? address % page : 0));
  }

 private:
  static constexpr std::size_t line = 64;
  static constexpr std::size_t page = 4096;
  static constexpr std::size_t huge_page = std::size_t{2} << 20;

  /// One of sixteen places, far from the last few.
  std::size_t next_lead() noexcept { return line + turns_++ * 7 % 16 * (page / 16); }

  std::atomic<std::size_t> turns_{0};
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
