#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/runtime/detail/device_registry.hpp>

#include <memory>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// One counted handle on a stream, which keeps the stream and its device open.
template <Backend B>
struct StreamLease {
  using Entry = typename StreamTable<B>::Entry;

  /// Takes over the handle that the table has just counted.
  StreamLease(DevicePtr<B> owner, Entry& counted) noexcept : device{std::move(owner)}, stream{counted} {}

  StreamLease(const StreamLease& other) noexcept : device{other.device}, stream{other.stream} {
    device->streams.add_handle(stream);
  }

  StreamLease& operator=(const StreamLease&) = delete;

  ~StreamLease() {
    device->clean_up("~Stream", [&] { device->streams.drop_handle(stream); });
  }

  const DevicePtr<B> device;
  Entry& stream;
};

/// The stream whose limit this thread uses. CANN keeps a raw pointer for that, which dangles once the stream
/// is destroyed; the lease here keeps the native stream until the thread lets go or ends.
template <Backend B>
class ThreadStream {
 public:
  [[nodiscard]] static const StreamLease<B>* get() noexcept { return used; }

  /// The caller has the device bound.
  static void use(const StreamLease<B>& lease) {
    static thread_local const AtThreadExit at_exit;
    auto next = std::make_unique<StreamLease<B>>(lease);
    clear();
    if constexpr (KeepsLimits<B>) lease.device->backend.use_stream_limit(lease.stream.own_native());
    used = next.release();
  }

  static void unuse(const StreamLease<B>& lease) noexcept {
    if (used != nullptr && &used->stream == &lease.stream) clear();
  }

 private:
  struct AtThreadExit {
    ~AtThreadExit() { clear(); }
  };

  static void clear() noexcept {
    const std::unique_ptr<StreamLease<B>> lease{std::exchange(used, nullptr)};
    if constexpr (KeepsLimits<B>) {
      if (!lease) return;
      lease->device->clean_up("unuse_res_limit",
                              [&] { lease->device->backend.unuse_stream_limit(lease->stream.own_native()); });
    }
  }

  // A plain pointer, because a static Stream reads it after this thread's other objects are gone.
  static inline thread_local StreamLease<B>* used = nullptr;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
