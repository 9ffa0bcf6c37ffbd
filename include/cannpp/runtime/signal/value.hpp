#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/signal_use.hpp>
#include <cannpp/runtime/signal/contract.hpp>
#include <cannpp/runtime/stream.hpp>
#include <cannpp/runtime/tensor_view.hpp>

#include <array>
#include <cstdint>
#include <type_traits>

namespace cannpp::inline CANNPP_ABI {
namespace detail {

template <WaitsForValues B>
void queue_value(const Stream<B>& stream, const AnyView<B>& view, SignalUse use, Timeout timeout,
                 const CallSite& site) {
  const StreamLease<B>& lease = *Internals::of(stream, "stream", site);
  lease.device->call(site, [&] {
    const std::array operands{use.waits ? reads("word", view) : writes("word", view)};
    check_usable<B>(operands, lease.device->id);
    if (view.size() != 1) refuse("word must be one element, but has shape {}", view.shape());
    const bool tests_bits = use.until == Until::any_bit_set || use.until == Until::any_bit_clear;
    if (tests_bits && use.value == 0) refuse("the value has no bits, so the wait could never end");
    const Word<B> word{static_cast<std::uint64_t*>(Internals::address(view)), Internals::of(view)};
    use.word = word.address;
    submit_signal<B>(lease, use, operands, nullptr, site, [&] {
      const auto native = lease.stream.native();
      if (use.waits) {
        return Signals<B>::wait_value(lease.device->backend, native, word, use.until, use.value, timeout);
      }
      Signals<B>::write_value(native, word, use.value);
      return WaitOnHost{};
    });
  });
}

}  // namespace detail

/// Asynchronous: writes one word after the stream's earlier work, whose results a stream that waits for the
/// value may then use.
template <WaitsForValues B>
void write_value(const Stream<B>& stream, const std::type_identity_t<TensorView<std::uint64_t, B>>& word,
                 std::uint64_t value, Where where = Where::current()) {
  detail::queue_value<B>(stream, word, {.value = value}, {}, {"write_value", where});
}

/// Asynchronous: later work on the stream waits until the word meets the condition. The timeout runs from
/// when the stream gets here, and fails the stream.
template <WaitsForValues B>
void wait_value(const Stream<B>& stream, const std::type_identity_t<TensorView<const std::uint64_t, B>>& word,
                Until until, std::uint64_t value, Timeout timeout = {}, Where where = Where::current()) {
  detail::queue_value<B>(stream, word, {.waits = true, .value = value, .until = until}, timeout,
                         {"wait_value", where});
}

}  // namespace cannpp::inline CANNPP_ABI
