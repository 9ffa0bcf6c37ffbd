#pragma once

#include <cannpp/backend/ascend/context.hpp>
#include <cannpp/backend/ascend/limits.hpp>
#include <cannpp/backend/ascend/program.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>

#include <acl/acl_rt.h>
#include <aclnnop/aclnn_fill_scalar.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

/// Copies and fills on one stream, by calls that every release from 8.5 accepts. aclrtMemcpyAsync alone would
/// not do: before 9.1 it wants both addresses 64-byte aligned, and it never copies from host to host.
class Transfers {
 public:
  Transfers(Planner& planner, aclrtStream stream, Scratch& scratch) noexcept
      : planner_{planner}, stream_{stream}, scratch_{scratch} {}

  void copy(const MemoryRegion& from, const MemoryRegion& to) {
    const bool misaligned = !both_aligned(from.data, to.data);
    const bool on_device = kind(from, to) == ACL_MEMCPY_DEVICE_TO_DEVICE;
    if (from.space == MemorySpace::pageable_host || to.space == MemorySpace::pageable_host ||
        (on_device && misaligned && from.device != to.device)) {
      copy_after_waiting(from, to);
    } else if (on_device && misaligned) {
      const auto as_bytes = [](const MemoryRegion& region) {
        return Tensor{Place::of(region.data), element_type<std::byte>, Layout{Shape{region.bytes}}};
      };
      run([&](Program& program) { program.add_copy(as_bytes(from), as_bytes(to)); });
    } else if (kind(from, to) == ACL_MEMCPY_HOST_TO_HOST) {
      void* const staging = scratch_.reserve(std::min(from.bytes, piece_bytes));
      for_each_piece(from.bytes, piece_bytes, [&](std::size_t offset, std::size_t bytes) {
        queue_copy(at(from.data, offset), staging, bytes, ACL_MEMCPY_HOST_TO_DEVICE, from.registered);
        queue_copy(staging, at(to.data, offset), bytes, ACL_MEMCPY_DEVICE_TO_HOST, to.registered);
      });
    } else {
      queue_copy(from.data, to.data, from.bytes, kind(from, to), from.registered || to.registered);
    }
  }

  void fill(const MemoryRegion& to, std::span<const std::byte> pattern) {
    // aclrtMemsetAsync is undefined on host memory that CANN did not allocate.
    if (!to.registered && std::ranges::count(pattern, pattern[0]) == std::ssize(pattern)) {
      check(aclrtMemsetAsync(to.data, to.bytes, std::to_integer<int>(pattern[0]), to.bytes, stream_),
            "aclrtMemsetAsync");
    } else if (to.space == MemorySpace::device) {
      run([&](Program& program) { add_fill(program, Place::of(to.data), to.bytes, pattern); });
    } else {
      const std::size_t piece = std::min(to.bytes, piece_bytes - piece_bytes % pattern.size());
      Place staging;
      const void* const workspace = run([&](Program& program) {
        staging = program.temporary(element_type<std::byte>, {piece}).place;
        add_fill(program, staging, piece, pattern);
      });
      for_each_piece(to.bytes, piece, [&](std::size_t offset, std::size_t bytes) {
        queue_copy(staging.address(workspace), at(to.data, offset), bytes, ACL_MEMCPY_DEVICE_TO_HOST,
                   to.registered);
      });
    }
  }

 private:
  static constexpr std::size_t piece_bytes = std::size_t{4} << 20;  // A matrix row may have 5,000,000.

  static void* at(void* data, std::size_t offset) noexcept { return static_cast<std::byte*>(data) + offset; }

  static bool both_aligned(const void* from, const void* to) noexcept {
    return (Place::of(from).offset | Place::of(to).offset) % allocation_alignment == 0;
  }

  static aclrtMemcpyKind kind(const MemoryRegion& from, const MemoryRegion& to) noexcept {
    if (from.space == MemorySpace::device) {
      return to.space == MemorySpace::device ? ACL_MEMCPY_DEVICE_TO_DEVICE : ACL_MEMCPY_DEVICE_TO_HOST;
    }
    return to.space == MemorySpace::device ? ACL_MEMCPY_HOST_TO_DEVICE : ACL_MEMCPY_HOST_TO_HOST;
  }

  static void for_each_piece(std::size_t total, std::size_t piece, const auto& use) {
    for (std::size_t offset = 0; offset < total; offset += piece)
      use(offset, std::min(piece, total - offset));
  }

  /// Fills with integers, which keep every bit: one strided tensor for each integer in the pattern.
  static void add_fill(Program& program, Place to, std::size_t bytes, std::span<const std::byte> pattern) {
    const std::size_t sizes = to.offset | pattern.size() | sizeof(std::int64_t);
    const ElementType word{ElementKind::signed_integer, std::uint32_t{1} << std::countr_zero(sizes)};
    const Layout lane{{bytes / pattern.size()}, {pattern.size() / word.size}};
    for (std::size_t offset = 0; offset < pattern.size(); offset += word.size) {
      program.add<aclnnInplaceFillScalarGetWorkspaceSize, aclnnInplaceFillScalar>(
          Tensor{to + offset, word, lane}, Scalar{&pattern[offset], word});
    }
  }

  /// Returns the program's workspace.
  void* run(const std::invocable<Program&> auto& write) {
    Program program{planner_, stream_cores(stream_), false, write};
    void* const workspace = scratch_.reserve(program.workspace_size());
    program.launch(stream_, workspace);
    return workspace;
  }

  /// A PinScope registers its first and last page on their own, and no copy may span two registrations.
  void queue_copy(void* from, void* to, std::size_t total, aclrtMemcpyKind direction, bool registered) {
    if (!registered) return queue_copy(from, to, total, direction);
    const auto page = static_cast<std::size_t>(::getpagesize());
    const std::uintptr_t host = Place::of(direction == ACL_MEMCPY_HOST_TO_DEVICE ? from : to).offset;
    const std::size_t head = std::min(total, (0 - host) % page);
    const std::size_t tail = (total - head) % page;
    std::size_t done = 0;
    for (const std::size_t bytes : {head, total - head - tail, tail}) {
      if (bytes > 0) queue_copy(at(from, done), at(to, done), bytes, direction);
      done += bytes;
    }
  }

  /// A misaligned copy to or from the host goes as one row of a matrix, for which there is no alignment rule.
  void queue_copy(void* from, void* to, std::size_t total, aclrtMemcpyKind direction) {
    if (both_aligned(from, to)) {
      return check(aclrtMemcpyAsync(to, total, from, total, direction, stream_), "aclrtMemcpyAsync");
    }
    for_each_piece(total, piece_bytes, [&](std::size_t offset, std::size_t bytes) {
      check(aclrtMemcpy2dAsync(at(to, offset), bytes, at(from, offset), bytes, bytes, 1, direction, stream_),
            "aclrtMemcpy2dAsync");
    });
  }

  /// aclrtMemcpy takes any addresses, but is ordered after no stream.
  void copy_after_waiting(const MemoryRegion& from, const MemoryRegion& to) {
    try {
      synchronize_stream(stream_);
    } catch (const DeviceLost&) {
      throw;
    } catch (const Error&) {
      cannpp::detail::throw_async(std::current_exception());
    }
    check(aclrtMemcpy(to.data, to.bytes, from.data, from.bytes, kind(from, to)), "aclrtMemcpy");
  }

  Planner& planner_;
  aclrtStream stream_;
  Scratch& scratch_;
};

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
