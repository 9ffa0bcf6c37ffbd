#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/buffer_memory.hpp>
#include <cannpp/runtime/device_buffer.hpp>
#include <cannpp/runtime/sharing/shareable.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {

/// A backend specialises this to meet SharesMemory.
template <class B>
struct Sharing;

/// A `Buffer` has an address, and a new one holds zeros. `Physical` memory, whose size is a multiple of the
/// granularity, has none until a `Mapping` lays pieces of it end to end; that keeps them alive. Each is
/// destroyed on any thread, with no device bound, once no work uses it.
template <class B>
concept SharesMemory = Backend<B> && Exportable<typename Sharing<B>::Buffer, B> &&
                       Exportable<typename Sharing<B>::Physical, B> &&
                       requires(B& backend, const typename Sharing<B>::Buffer& buffer,
                                std::vector<std::shared_ptr<typename Sharing<B>::Physical>> pieces) {
                         { buffer.data() } -> std::same_as<void*>;
                         { Sharing<B>::Physical::granularity(backend) } -> std::same_as<std::size_t>;
                         { typename Sharing<B>::Mapping(backend, pieces).data() } -> std::same_as<void*>;
                       };

namespace detail {

/// Whole units, and at least one.
[[nodiscard]] constexpr std::size_t in_whole_units(std::size_t bytes, std::size_t unit) noexcept {
  return std::max<std::size_t>(1, bytes / unit + (bytes % unit != 0 ? 1 : 0)) * unit;
}

/// The bytes of `count` elements, which must fit the device.
template <Backend B>
std::size_t bytes_to_share(const DeviceState<B>& device, Count count, std::size_t element_size) {
  if (count.negative) refuse("the count is -{}", count.magnitude);
  if (count.magnitude > device.properties.memory_bytes / element_size) {
    throw OutOfMemory{fmt::format("{} device {} has {} bytes of memory, too few for {} times {}",
                                  std::string_view{B::name}, device.id, device.properties.memory_bytes,
                                  count.magnitude, element_size)};
  }
  return count.magnitude * element_size;
}

/// The elements that fit a backend's buffer or mapping, which then lasts until its views and work are gone.
/// `pieces` lie end to end in it, and get their addresses here.
template <Element T, Backend B, class Native>
DeviceBuffer<T, B> buffer_over(const DevicePtr<B>& device, std::shared_ptr<Native> native,
                               std::vector<Piece> pieces, Where where) {
  void* const data = native->data();
  std::size_t bytes = 0;
  for (Piece& piece : pieces)
    piece.data = static_cast<std::byte*>(data) + std::exchange(bytes, bytes + piece.bytes);
  auto memory = std::make_shared<Allocation<B>>(device, MemorySpace::device, nullptr, std::move(native));
  memory->allocated_at = where;
  memory->pieces = std::move(pieces);
  return Internals::make<DeviceBuffer<T, B>>(Internals::make<TensorView<T, B>>(Internals::make<AnyView<B>>(
      std::move(memory), data, element_type<T>, Layout{Shape{bytes / sizeof(T)}})));
}

/// The `Buffer` of a backend that has only physical memory to share.
template <class Physical, class Mapping>
class MappedBuffer : public Mapping {
 public:
  template <Backend B>
  MappedBuffer(B& backend, std::size_t bytes)
      : Mapping{backend, {std::make_shared<Physical>(backend, rounded(backend, bytes))}} {}

  template <Backend B>
  MappedBuffer(B& backend, const Invitation& invitation)
      : Mapping{backend,
                {std::make_shared<Physical>(backend,
                                            Invitation{invitation.address, rounded(backend, invitation.bytes),
                                                       invitation.timeout})}} {}

  std::string publish(Audience audience) { return this->pieces().front()->publish(audience); }
  void allow(ProcessId process) { this->pieces().front()->allow(process); }

 private:
  static std::size_t rounded(Backend auto& backend, std::size_t bytes) {
    return in_whole_units(bytes, Physical::granularity(backend));
  }
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
