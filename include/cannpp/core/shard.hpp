#pragma once

#include <cannpp/core/version.hpp>

#include <atomic>
#include <cstddef>

namespace cannpp::inline CANNPP_ABI::detail {

/// State that threads would fight over is kept this many times, each copy on cache lines of its own.
inline constexpr std::size_t shard_count = 8;

/// The copy that the calling thread prefers. Threads that start one after another get different ones.
inline std::size_t own_shard() noexcept {
  static std::atomic<std::size_t> threads{0};
  static thread_local const std::size_t shard = threads++ % shard_count;
  return shard;
}

}  // namespace cannpp::inline CANNPP_ABI::detail
