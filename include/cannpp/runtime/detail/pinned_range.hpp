#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/runtime/detail/device_registry.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// How backend B pins existing host memory. A backend specialises it.
template <class B>
struct Pinning;

/// `pin` gets ranges that start and end on a multiple of `granule()` bytes and never overlap; `unpin` gets
/// their starts, once no work of the library uses them. The same device is bound during both.
template <class B>
concept PinsMemory = Backend<B> && requires(B& backend, void* data, std::size_t bytes, bool writable) {
  { Pinning<B>::granule() } -> std::same_as<std::size_t>;
  Pinning<B>::pin(backend, data, bytes, writable);
  Pinning<B>::unpin(data);
};

namespace detail {

/// Some bytes of the host that are pinned while this lives, for a caller that has the device bound.
///
/// A backend may pin whole pages only, and neighbours on the heap share theirs. So a page that a range covers
/// in part is pinned on its own, for as long as any range lies in it.
template <PinsMemory B>
class PinnedRange {
 public:
  PinnedRange(const DevicePtr<B>& device, const void* data, std::size_t bytes, bool writable)
      : claim_{data, bytes} {
    const std::size_t page = Pinning<B>::granule();
    const std::uintptr_t begin = claim_.begin;
    const std::uintptr_t end = begin + bytes;
    const std::uintptr_t whole_begin = begin + (page - begin % page) % page;
    const std::uintptr_t whole_end = end - end % page;
    if (begin < whole_begin) first_.emplace(device, whole_begin - page);
    if (whole_begin < whole_end) whole_.emplace(device, whole_begin, whole_end - whole_begin, writable);
    if (whole_begin <= whole_end && whole_end < end) last_.emplace(device, whole_end);
  }

 private:
  class Registration {
   public:
    Registration(DevicePtr<B> device, std::uintptr_t begin, std::size_t bytes, bool writable)
        : device_{std::move(device)},
          data_{reinterpret_cast<void*>(begin)} {  // NOLINT(performance-no-int-to-ptr): rounded to a page
      Pinning<B>::pin(device_->backend, data_, bytes, writable);
    }

    Registration(const Registration&) = delete;
    Registration& operator=(const Registration&) = delete;

    ~Registration() {
      device_->clean_up("~PinScope", [&] { Pinning<B>::unpin(data_); });
    }

    [[nodiscard]] const DevicePtr<B>& device() const noexcept { return device_; }

   private:
    DevicePtr<B> device_;
    void* data_;
  };

  struct Table {
    struct Page : Registration {
      using Registration::Registration;
      std::size_t ranges = 0;
    };

    std::mutex mutex;
    std::map<std::uintptr_t, std::uintptr_t, std::greater<>> ends;  // Of all ranges, by their start.
    std::map<std::uintptr_t, Page> pages;
  };

  /// Refuses bytes that are pinned already, in the same words on every backend.
  struct Claim {
    Claim(const void* data, std::size_t bytes) : begin{reinterpret_cast<std::uintptr_t>(data)} {
      const std::lock_guard lock{table.value.mutex};
      auto& ends = table.value.ends;
      if (const auto below = ends.upper_bound(begin + bytes); below != ends.end() && below->second > begin) {
        refuse("the {} bytes at {} overlap the {} at {:#x}, which another PinScope has pinned", bytes, data,
               below->second - below->first, below->first);
      }
      ends.emplace(begin, begin + bytes);
    }

    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    ~Claim() {
      if (table.inherited()) return;  // Its lock may be held forever.
      const std::lock_guard lock{table.value.mutex};
      table.value.ends.erase(begin);
    }

    const std::uintptr_t begin;
    ProcessLocal<Table>& table = ProcessLocal<Table>::get();
  };

  class PageShare {
   public:
    PageShare(const DevicePtr<B>& device, std::uintptr_t begin) {
      const std::lock_guard lock{table_.value.mutex};
      page_ = table_.value.pages.try_emplace(begin, device, begin, Pinning<B>::granule(), true).first;
      ++page_->second.ranges;
    }

    PageShare(const PageShare&) = delete;
    PageShare& operator=(const PageShare&) = delete;

    ~PageShare() {
      if (table_.inherited()) return;
      const DevicePtr<B> closes_unlocked = page_->second.device();  // Closing it may run the user's code.
      const std::lock_guard lock{table_.value.mutex};
      if (--page_->second.ranges == 0) table_.value.pages.erase(page_);
    }

   private:
    ProcessLocal<Table>& table_ = ProcessLocal<Table>::get();
    typename decltype(Table::pages)::iterator page_;
  };

  Claim claim_;
  std::optional<PageShare> first_;
  std::optional<Registration> whole_;
  std::optional<PageShare> last_;
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
