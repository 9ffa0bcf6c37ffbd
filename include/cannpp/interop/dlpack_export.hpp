#pragma once

#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/interop/dlpack_types.hpp>
#include <cannpp/runtime/detail/callbacks.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>
#include <cannpp/runtime/detail/submission.hpp>
#include <cannpp/runtime/event.hpp>
#include <cannpp/runtime/operand.hpp>
#include <cannpp/runtime/stream.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>

namespace cannpp::inline CANNPP_ABI {
namespace detail {

inline DLDataType dlpack_type_of(ElementType type) {
  for (const DlpackKind& known : dlpack_kinds) {
    if (known.kind == type.kind && known.comes_in(type.size)) {
      return {static_cast<std::uint8_t>(known.code), static_cast<std::uint8_t>(type.size * 8), 1};
    }
  }
  refuse("DLPack has no type for elements of {}", name_of(type));
}

/// A DLPack tensor and all that it refers to. Its deleter destroys this.
template <ManagedTensor Managed, SpeaksDlpack B>
class Export {
 public:
  Export(const AnyView<B>& view, const StreamLease<B>& producer)
      : view_{view}, shape_{view.shape()}, strides_{view.strides()} {
    check_usable<B>(std::array{reads("the view", view)}, producer.device->id);
    if (producer.stream.capturing()) refuse("the stream is capturing, so its work has not run");
    if constexpr (std::same_as<Managed, DLManagedTensorVersioned>) {
      managed_.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
      managed_.flags = view.writable() ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY;
    } else if (!view.writable()) {
      refuse("the view is const, which only a DLManagedTensorVersioned can say");
    }
    const int type = Internals::of(view)->space == MemorySpace::device ? B::dlpack_device_types[0] : kDLCPU;
    // Some consumers ignore the byte offset, torch_npu for one, so the pointer is that of the first element.
    managed_.dl_tensor = {
        .data = view.empty() ? nullptr : view.native(),
        .device = {static_cast<DLDeviceType>(type), belongs_to_no_device(type) ? 0 : producer.device->id},
        .ndim = static_cast<std::int32_t>(view.rank()),
        .dtype = dlpack_type_of(view.type()),
        .shape = &shape_[0],
        .strides = &strides_[0],
        .byte_offset = 0};
    managed_.manager_ctx = this;
    managed_.deleter = [](Managed* self) {
      auto* const exported = static_cast<Export*>(self->manager_ctx);
      if (!exported->consumer) return delete exported;
      destroy_outside_callbacks("a DLPack deleter", exported);
    };
  }

  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;

  /// Frameworks drop a tensor while their work on it is still queued, so that work counts as using the
  /// memory.
  ~Export() {
    if (!consumer) return;
    consumer->device->clean_up("a DLPack deleter", [&] {
      Timeline& timeline = consumer->stream.timeline;
      keep_alive(Internals::of(view_), consumer->device, timeline, timeline.issue());
      consumer->stream.poll();  // A consumer may never synchronise through the library.
    });
  }

  [[nodiscard]] Managed* tensor() noexcept { return &managed_; }

  std::optional<StreamLease<B>> consumer;

 private:
  Managed managed_{};
  AnyView<B> view_;
  Shape shape_, strides_;
};

template <ManagedTensor Managed, SpeaksDlpack B>
DlpackPtr<Managed> export_view(const AnyView<B>& view, const Stream<B>& producer, const Stream<B>* consumer,
                               Timeout timeout, Where where) {
  const CallSite site{"to_dlpack", where};
  return located(site, [&] {
    auto exported = std::make_unique<Export<Managed, B>>(view, *Internals::of(producer, "stream", site));
    if (consumer == nullptr) {
      producer.synchronize(timeout, where);
    } else {
      const StreamLease<B>& lease = *Internals::of(*consumer, "consumer", site);
      check_usable<B>(std::array{reads("the view", view)}, lease.device->id);
      const Event<B> produced{producer.device(where), where};
      producer.record(produced, where);
      consumer->wait(produced, where);
      exported->consumer.emplace(lease);
    }
    return DlpackPtr<Managed>{exported.release()->tensor()};
  });
}

}  // namespace detail

/// A tensor for another library, which keeps the view's memory until its deleter runs, on any thread. Waits
/// for `stream`, as `synchronize` does, so the consumer may use the elements at once.
template <ManagedTensor Managed = DLManagedTensorVersioned, SpeaksDlpack B>
[[nodiscard]] DlpackPtr<Managed> to_dlpack(const AnyView<B>& view, const Stream<B>& stream,
                                           Timeout timeout = {}, Where where = Where::current()) {
  return detail::export_view<Managed, B>(view, stream, nullptr, timeout, where);
}

/// Asynchronous: `consumer` waits for `stream`, and the host does not. The memory also outlasts the work that
/// is on `consumer` when the deleter runs, so a borrowed native stream must live until then, and no
/// host function may run it.
template <ManagedTensor Managed = DLManagedTensorVersioned, SpeaksDlpack B>
[[nodiscard]] DlpackPtr<Managed> to_dlpack(const AnyView<B>& view, const Stream<B>& stream,
                                           const Stream<B>& consumer, Where where = Where::current()) {
  return detail::export_view<Managed, B>(view, stream, &consumer, {}, where);
}

}  // namespace cannpp::inline CANNPP_ABI
