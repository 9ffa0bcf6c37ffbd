#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/overlap.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <optional>
#include <span>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {

enum class Access {
  read,
  read_in_place,  ///< Read, and an output may be the very same elements.
  write,
};

/// One tensor argument of a piece of work. Lifetime tracking and overlap checks need nothing else.
template <Backend B>
struct Operand {
  std::string_view name;
  const AnyView<B>* view;  ///< Null for an optional tensor that was left out.
  Access access;
};

template <Backend B>
Operand<B> reads(std::string_view name, const AnyView<B>& view) noexcept {
  return {name, &view, Access::read};
}

template <Element T, Backend B>
Operand<B> reads(std::string_view name, const std::optional<TensorView<T, B>>& view) noexcept {
  return {name, view ? &*view : nullptr, Access::read};
}

template <Backend B>
Operand<B> reads_in_place(std::string_view name, const AnyView<B>& view) noexcept {
  return {name, &view, Access::read_in_place};
}

template <Backend B>
Operand<B> writes(std::string_view name, const AnyView<B>& view) noexcept {
  return {name, &view, Access::write};
}

namespace detail {

template <Backend B>
using Operands = std::span<const Operand<B>>;

/// The memory behind a view. Refuses one that no call may use any more.
template <Backend B>
const Allocation<B>& live_memory(std::string_view name, const AnyView<B>& view) {
  const auto& memory = Internals::of(view);
  if (!memory) refuse("{} was moved from", name);
  if (memory->device->inherited()) refuse("{} belongs to the parent process", name);
  if (memory->loan && memory->loan->ended()) refuse("{} is part of a PinScope that has ended", name);
  return *memory;
}

/// Refuses a tensor that is not live, is on another device, or is const and written.
template <Backend B>
void check_usable(Operands<B> operands, int device) {
  for (const auto& [name, view, access] : operands) {
    if (view == nullptr) continue;
    if (const int home = live_memory(name, *view).device->id; home != device) {
      refuse("{} is on device {}, but the stream is on device {}", name, home, device);
    }
    if (access == Access::write && !view->writable()) refuse("{} is const, but would be written", name);
  }
}

/// Refuses any overlap of `output` with `other`, except an input that may be overwritten, exactly.
template <Backend B>
void check_apart(const Operand<B>& output, const Operand<B>& other) {
  if (other.view == nullptr) return;
  const Footprint written = output.view->footprint();
  const Footprint touched = other.view->footprint();
  const bool in_place = other.access == Access::read_in_place;
  if ((in_place && coincide(written, touched)) || !may_overlap(written, touched)) return;
  refuse("{} (shape {} at {}) overlaps {} (shape {} at {}); {}", output.name, output.view->shape(),
         written.data, other.name, other.view->shape(), touched.data,
         in_place ? "they must be the same elements or apart" : "they must be apart");
}

template <Backend B>
void check_overlap(Operands<B> operands) {
  for (const Operand<B>& output : operands) {
    if (output.access != Access::write || output.view == nullptr) continue;
    if (may_overlap_itself(output.view->layout())) {
      refuse("{} overlaps itself: shape {}, strides {}", output.name, output.view->shape(),
             output.view->strides());
    }
    for (const Operand<B>& other : operands) {
      if (&other != &output) check_apart(output, other);
    }
  }
}

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
