// Allocation. A free takes effect at once, whatever is queued.
#include "memory.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <new>

#include "runtime.hpp"
#include "segment.hpp"

namespace cann_double {
namespace {

constexpr std::uintptr_t first_device_address = std::uintptr_t{1} << 54;
constexpr std::size_t poisoned_bytes = std::size_t{1} << 20;
constexpr std::size_t block_alignment = 64;

struct Block {
  std::shared_ptr<std::byte> contents;
  std::size_t bytes = 0;
  Space space = Space::device;
  int device = 0;
  std::shared_ptr<const BlockRules> rules{};  // null for memory from the heap
  std::size_t offset = 0;                     // of a tail

  bool is_in(Space other_space, int other_device) const {
    return space == other_space && (space == Space::pinned || device == other_device);
  }
};

class Heap {
 public:
  void* allocate(std::size_t bytes, Space space) {
    const int device = current_context().device;
    require(bytes > 0, ACL_ERROR_INVALID_PARAM, "the size is 0");
    const std::scoped_lock lock{mutex_};
    std::size_t used = 0;
    for (const auto& entry : blocks_) used += entry.second.is_in(space, device) ? entry.second.bytes : 0;
    require(bytes <= memory_capacity - used, ACL_ERROR_RT_MEMORY_ALLOCATION, "out of memory");

    constexpr std::align_val_t alignment{block_alignment};
    auto* contents = static_cast<std::byte*>(::operator new(bytes, alignment, std::nothrow));
    require(contents != nullptr, ACL_ERROR_RT_MEMORY_ALLOCATION, "out of memory");
    std::memset(contents, 0xFF, std::min(bytes, poisoned_bytes));  // NaN in every floating-point type
    return place({{contents, [](std::byte* p) { ::operator delete(p, alignment); }}, bytes, space, device});
  }

  void* add(Block block) {
    const std::scoped_lock lock{mutex_};
    return place(std::move(block));
  }

  void free(const void* address, Space space, bool from_heap = true) {
    const int device = current_context().device;
    require(address != nullptr, ACL_ERROR_INVALID_PARAM, "the address is null");
    const std::scoped_lock lock{mutex_};
    const auto block = blocks_.find(reinterpret_cast<std::uintptr_t>(address));
    forbid(block == blocks_.end(), "memory freed twice, or never allocated");
    forbid(!block->second.is_in(space, device) || from_heap != (block->second.rules == nullptr),
           "memory freed on another device, or by the wrong call");
    blocks_.erase(block);
  }

  /// The block that holds `address`, from there to its end.
  std::optional<Block> tail_at(const void* address) {
    const auto number = reinterpret_cast<std::uintptr_t>(address);
    const std::scoped_lock lock{mutex_};
    const auto after = blocks_.upper_bound(number);
    if (after == blocks_.begin()) return std::nullopt;
    const auto& [start, block] = *std::prev(after);
    const std::size_t offset = number - start;
    if (offset >= block.bytes) return std::nullopt;
    return Block{{block.contents, block.contents.get() + offset},
                 block.bytes - offset,
                 block.space,
                 block.device,
                 block.rules,
                 offset};
  }

  int count(Space space) {
    const std::scoped_lock lock{mutex_};
    return static_cast<int>(
        std::ranges::count_if(blocks_, [&](auto& entry) { return entry.second.space == space; }));
  }

 private:
  void* place(Block block) {
    auto address = reinterpret_cast<std::uintptr_t>(block.contents.get());
    if (block.space == Space::device) {
      address = next_address_;
      next_address_ += (block.bytes / block_alignment + 2) * block_alignment;
    }
    blocks_[address] = std::move(block);
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): may be a device address
  }

  std::mutex mutex_;
  std::map<std::uintptr_t, Block> blocks_;
  std::uintptr_t next_address_ = first_device_address;
};

}  // namespace

Space space_of(const void* address) {
  if (reinterpret_cast<std::uintptr_t>(address) >= first_device_address) return Space::device;
  return immortal<Heap>().tail_at(address) ? Space::pinned : Space::pageable;
}

std::shared_ptr<std::byte> reach(const void* address, std::size_t bytes, Space space, int device) {
  if (space == Space::pageable) {
    return {std::shared_ptr<void>{}, static_cast<std::byte*>(const_cast<void*>(address))};
  }
  const auto tail = immortal<Heap>().tail_at(address);
  forbid(!tail, "work reached memory that is freed, or was never allocated");
  forbid(!tail->is_in(space, device), "work reached memory of the host or of another device");
  forbid(bytes > tail->bytes, "work ran past the end of an allocation");
  if (tail->rules && tail->rules->check_use) tail->rules->check_use(tail->offset, bytes);
  return tail->contents;
}

int device_of(const void* address, int otherwise) {
  const auto tail = immortal<Heap>().tail_at(address);
  return tail ? tail->device : otherwise;
}

void* add_block(std::shared_ptr<std::byte> contents, std::size_t bytes, BlockRules rules) {
  return immortal<Heap>().add({std::move(contents), bytes, Space::device, current_context().device,
                               std::make_shared<BlockRules>(std::move(rules))});
}

void remove_block(const void* address) { immortal<Heap>().free(address, Space::device, false); }

bool is_imported_from_another_device(const void* address) {
  const auto tail = immortal<Heap>().tail_at(address);
  return tail && tail->rules && tail->rules->imported_from_another_device;
}

int live_blocks(Space space) { return immortal<Heap>().count(space); }

}  // namespace cann_double

using namespace cann_double;

aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy policy) {
  return call(__func__, [&] {
    result(memory) = policy == ACL_MEM_MALLOC_HUGE_ONLY ? allocate_exportable(bytes)
                                                        : immortal<Heap>().allocate(bytes, Space::device);
  });
}

aclError aclrtFree(void* memory) {
  return releasing_call(__func__, [&] {
    if (!free_exportable(memory)) immortal<Heap>().free(memory, Space::device);
  });
}

aclError aclrtMallocHost(void** memory, size_t bytes) {
  return call(__func__, [&] { result(memory) = immortal<Heap>().allocate(bytes, Space::pinned); });
}

aclError aclrtFreeHost(void* memory) {
  return releasing_call(__func__, [&] { immortal<Heap>().free(memory, Space::pinned); });
}
