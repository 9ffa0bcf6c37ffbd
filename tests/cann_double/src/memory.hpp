// Device memory has addresses that no process can map, so the host faults if it follows one. They are never
// given out twice, so work that outlives its memory is always noticed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace cann_double {

enum class Space { device, pinned, pageable };

Space space_of(const void* address);

/// The bytes behind an address, which stay valid while they are held. It is a misuse if they do not lie in
/// one live allocation of this device, or of the host.
std::shared_ptr<std::byte> reach(const void* address, std::size_t bytes, Space space, int device);

/// The device that allocated this memory, if any did.
int device_of(const void* address, int otherwise);

/// What is particular to device memory that aclrtMalloc did not take from the heap.
struct BlockRules {
  std::function<void(std::size_t offset, std::size_t bytes)> check_use{};
  bool imported_from_another_device = false;
};

/// Gives such memory an address on the current device, and takes it away.
void* add_block(std::shared_ptr<std::byte> contents, std::size_t bytes, BlockRules rules);
void remove_block(const void* address);

bool is_imported_from_another_device(const void* address);

int live_blocks(Space space);

inline bool is_aligned(const void* address, std::size_t alignment) {
  return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

}  // namespace cann_double
