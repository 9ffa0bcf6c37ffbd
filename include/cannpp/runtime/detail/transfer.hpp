#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>
#include <cannpp/runtime/detail/submission.hpp>
#include <cannpp/runtime/memory_concepts.hpp>
#include <cannpp/runtime/operand.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string_view>

namespace cannpp::inline CANNPP_ABI::detail {

/// The memory at one end of a copy or fill.
template <Backend B>
struct Endpoint {
  Operand<B> operand;  // Without a view for a plain host range.
  MemoryRegion region;
  std::size_t count;
};

template <Backend B>
Endpoint<B> endpoint(const Operand<B>& operand) {
  const AnyView<B>& view = *operand.view;
  const Allocation<B>& memory = live_memory(operand.name, view);
  if (!view.layout().contiguous()) {
    refuse("{} must be contiguous, but has shape {} and strides {}", operand.name, view.shape(),
           view.strides());
  }
  return {
      operand,
      {Internals::address(view), view.size_bytes(), memory.space, memory.device->id, memory.loan != nullptr},
      view.size()};
}

template <Backend B, CopyableMemory<B> Memory>
Endpoint<B> endpoint(std::string_view name, Memory& memory, Access access, int device) {
  if constexpr (TrackedMemory<Memory, B>) {
    return endpoint<B>({name, &view_of<B>(memory), access});
  } else {
    const std::span elements{std::ranges::data(memory), std::ranges::size(memory)};
    void* const data = const_cast<void*>(static_cast<const void*>(elements.data()));
    return {{name, nullptr, access},
            {data, elements.size_bytes(), MemorySpace::pageable_host, device},
            elements.size()};
  }
}

template <Backend B>
void queue_copy(const StreamLease<B>& lease, const Endpoint<B>& src, const Endpoint<B>& dst,
                const CallSite& site) {
  const std::array operands{src.operand, dst.operand};
  const int device = lease.device->id;
  const bool device_to_device = src.region.space == MemorySpace::device &&
                                dst.region.space == MemorySpace::device &&
                                (src.region.device == device || dst.region.device == device);
  if (!device_to_device) check_usable<B>(operands, device);
  if (src.count != dst.count) refuse("src has {} elements, but dst has {}", src.count, dst.count);

  const auto from = reinterpret_cast<std::uintptr_t>(src.region.data);
  const auto to = reinterpret_cast<std::uintptr_t>(dst.region.data);
  if (src.count == 0 || from == to) return;
  if (const std::size_t distance = from < to ? to - from : from - to; distance < src.region.bytes) {
    refuse("dst overlaps src: they hold {} bytes and start {} apart", src.region.bytes, distance);
  }
  const std::array regions{src.region, dst.region};
  submit<B>(lease, {WorkKind::copy, site, operands, nullptr, dst.region.bytes, regions},
            [&](Scratch& scratch) {
              lease.device->backend.copy(lease.stream.native(), src.region, dst.region, scratch);
            });
}

template <Backend B>
void queue_fill(const StreamLease<B>& lease, const Endpoint<B>& dst, std::span<const std::byte> pattern,
                const CallSite& site) {
  const std::array operands{dst.operand};
  check_usable<B>(operands, lease.device->id);
  if (dst.count == 0) return;
  Work<B> work{WorkKind::fill, site, operands, nullptr, dst.region.bytes};
  work.pattern = pattern;
  submit<B>(lease, work, [&](Scratch& scratch) {
    lease.device->backend.fill(lease.stream.native(), dst.region, pattern, scratch);
  });
}

}  // namespace cannpp::inline CANNPP_ABI::detail
