#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/element.hpp>
#include <cannpp/runtime/detail/allocation.hpp>
#include <cannpp/runtime/detail/buffer_memory.hpp>
#include <cannpp/runtime/detail/callbacks.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/loan.hpp>
#include <cannpp/runtime/detail/pinned_range.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/host_buffer.hpp>
#include <cannpp/runtime/memory_concepts.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <ranges>
#include <type_traits>

namespace cannpp::inline CANNPP_ABI {

/// Contiguous host memory that is not pinned yet, and does not die with the expression that names it.
template <class Range, class B>
concept PinnableRange =
    std::ranges::borrowed_range<Range> && CopyableMemory<Range, B> && !TrackedMemory<Range, B>;

/// Pins the application's own host memory while it lives, and stands for that memory in `copy_async` and
/// `fill`. The memory must outlive the scope and stay where it is.
///
/// Destroying it waits for the streams that still use the memory, so the host may then read or free it. Any
/// thread may do so, but not while another is queueing work on it, and not in a host function.
template <Element T, PinsMemory B>
class [[nodiscard]] PinScope {
 public:
  using element_type = T;
  using value_type = std::remove_const_t<T>;

  template <PinnableRange<B> Range>
    requires std::same_as<const detail::ElementOf<Range>, const T> &&
             (std::is_const_v<T> || WritableMemory<Range>)
  PinScope(const Device<B>& device, Range&& memory, Where where = Where::current())
      : whole_{lend(device, std::ranges::data(memory), std::ranges::size(memory), where)} {
    detail::Internals::of(whole_)->device->call({name, where}, [&] { pin_ = std::make_unique<Pin>(whole_); });
  }

  PinScope(const PinScope&) = delete;
  PinScope& operator=(const PinScope&) = delete;

  ~PinScope() {
    pin_->memory->loan->end();
    detail::destroy_outside_callbacks("~PinScope", pin_.release());
  }

  [[nodiscard]] std::size_t size() const noexcept { return whole_.size(); }
  [[nodiscard]] bool empty() const noexcept { return whole_.empty(); }
  [[nodiscard]] T* data() const noexcept { return static_cast<T*>(detail::Internals::address(whole_)); }

  /// Calls refuse a slice once the scope has ended.
  [[nodiscard]] HostSlice<T, B> slice(std::size_t offset, std::size_t count,
                                      Where where = Where::current()) const {
    return detail::Internals::make<HostSlice<T, B>>(
        detail::part_of(whole_, Shape{count}, nullptr, offset, {"PinScope::slice", where}));
  }

 private:
  friend detail::Internals;

  static constexpr const char* name = "PinScope";

  /// Keeps the memory pinned, and waits for the work on it when destroyed.
  struct Pin {
    explicit Pin(const AnyView<B>& view) : memory{detail::Internals::of(view)} {
      if (view.empty()) return;
      range.emplace(memory->device, detail::Internals::address(view), view.size_bytes(), !std::is_const_v<T>);
    }

    ~Pin() {
      if (memory->device->inherited()) return;
      memory->loan->wait("~PinScope");
      memory->device->observers.tell(&detail::Observer<B>::loan_ended, *memory);
    }

    std::shared_ptr<detail::Allocation<B>> memory;
    std::optional<detail::PinnedRange<B>> range;
  };

  static AnyView<B> lend(const Device<B>& device, T* data, std::size_t count, Where where) {
    const CallSite site{name, where};
    const auto& home = detail::Internals::home(device, site);
    auto memory = std::make_shared<detail::Allocation<B>>(home, MemorySpace::pinned_host, nullptr);
    memory->loan = std::make_unique<detail::Loan<B>>();
    return detail::Internals::make<AnyView<B>>(std::move(memory), const_cast<value_type*>(data),
                                               cannpp::element_type<T>, Layout{Shape{count}});
  }

  AnyView<B> whole_;
  std::unique_ptr<Pin> pin_;
};

template <PinsMemory B, PinnableRange<B> Range>
PinScope(const Device<B>&, Range&&, Where = {}) -> PinScope<detail::ElementOf<Range>, B>;

template <class T, class B>
inline constexpr bool detail::is_tracked<PinScope<T, B>, B> = true;

}  // namespace cannpp::inline CANNPP_ABI
