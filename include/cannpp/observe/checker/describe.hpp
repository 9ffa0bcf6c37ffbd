#pragma once

// Turns what the hook shows into the checker's own terms, which know no backend.

#include <cannpp/core/backend.hpp>
#include <cannpp/observe/checker/byte_set.hpp>
#include <cannpp/observe/checker/call.hpp>
#include <cannpp/observe/checker/launch.hpp>
#include <cannpp/observe/checker/memory_map.hpp>
#include <cannpp/runtime/detail/allocation.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/observer.hpp>
#include <cannpp/runtime/detail/work.hpp>
#include <cannpp/runtime/operand.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail::checker {

template <Backend B>
Origin origin_of(const Allocation<B>& memory) noexcept {
  if (!memory.block && memory.pieces.empty()) return {};
  const void* const start = memory.block ? memory.block->data() : memory.pieces.front().data;
  return {reinterpret_cast<Address>(start), memory.space == MemorySpace::pinned_host, memory.allocated_at};
}

/// `memory` is null for a plain host range.
template <Backend B>
void add_use(Launch& launch, Use&& use, const std::shared_ptr<Allocation<B>>& memory, MemoryMap& map) {
  if (use.bytes.bounds().empty()) return;
  use.needs_contents = use.needs_contents && memory && memory->block;
  if (memory) {
    use.origin = origin_of(*memory);
    if (memory->owner.use_count() > 0) use.borrowed = {memory, memory->owner};
    for (const Piece& piece : memory->pieces) {
      map.add_mapping(Range::of(piece.data, piece.bytes), use.origin, piece.identity);
    }
  }
  map.locate(std::move(use), [&](Use&& part, Memory& home) {
    launch.call->uses.push_back(std::move(part));
    launch.memories.push_back(&home);
  });
}

inline Launch empty_launch(const CallSite& site, std::size_t uses) {
  Launch launch{std::make_shared<Call>(Call{std::string{site.name}, site.where})};
  launch.call->uses.reserve(uses);
  launch.memories.reserve(uses);
  return launch;
}

template <Backend B>
Launch launch_of(const Work<B>& work, MemoryMap& map) {
  Launch launch = empty_launch(work.site, work.operands.size() + (work.workspace != nullptr ? 1 : 0));
  launch.call->in_sequence = work.kind == WorkKind::graph;
  const auto add = [&](const Operand<B>& operand, ByteSet bytes,
                       const std::shared_ptr<Allocation<B>>& memory) {
    const bool writes = operand.access == Access::write;
    add_use(launch,
            {launch.call.get(), std::string{operand.name}, std::move(bytes), writes, !writes,
             work.signal != nullptr},
            memory, map);
  };
  const auto add_view = [&](const Operand<B>& operand) {
    add(operand, ByteSet{operand.view->footprint()}, Internals::of(*operand.view));
  };
  for (std::size_t index = 0; index < work.operands.size(); ++index) {
    if (const Operand<B>& operand = work.operands[index]; operand.view != nullptr) {
      add_view(operand);
    } else if (index < work.regions.size()) {
      add(operand, ByteSet{Range::of(work.regions[index].data, work.regions[index].bytes)}, nullptr);
    }
  }
  if (work.workspace != nullptr) add_view(writes("workspace", *work.workspace));
  if (std::uint64_t word = 0; work.pattern.size() == sizeof word) {
    std::memcpy(&word, work.pattern.data(), sizeof word);
    for (Use& use : launch.call->uses) {
      if (use.bytes.bounds().begin % sizeof word == 0) use.filled_with = word;
    }
  }
  return launch;
}

template <Backend B>
Launch launch_of(const std::shared_ptr<Allocation<B>>& memory, const HostAccess& access, MemoryMap& map) {
  Launch launch = empty_launch(access.site, 1);
  const bool one = access.extent == HostAccess::Extent::element;
  add_use(launch,
          {launch.call.get(), one ? "an element" : "its elements",
           ByteSet{Range::of(access.data, access.bytes)}, access.writable, one && !access.writable},
          memory, map);
  return launch;
}

}  // namespace cannpp::inline CANNPP_ABI::detail::checker
