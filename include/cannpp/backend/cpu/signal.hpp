#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/backend/cpu/futex.hpp>
#include <cannpp/backend/cpu/notify.hpp>
#include <cannpp/backend/cpu/shared_memory.hpp>
#include <cannpp/backend/os/mishaps.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/runtime/signal/contract.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace cannpp::inline CANNPP_ABI {
namespace cpu::detail {

/// The words of unshared memory that a failed stream did not write. It takes no lock while there are none.
class SkippedWrites {
 public:
  static SkippedWrites& get() { return cannpp::detail::ProcessLocal<SkippedWrites>::get().value; }

  void add(const void* word, std::weak_ptr<const void> memory) {
    const auto mishaps = std::make_shared<os::Mishaps>();
    mishaps->add("the stream that was to write the word had failed");
    const std::lock_guard lock{mutex_};
    words_[word] = {std::move(memory), mishaps};
    any_ = true;
  }

  [[nodiscard]] std::shared_ptr<os::Mishaps> find(const void* word) {
    if (!any_) return nullptr;
    const std::lock_guard lock{mutex_};
    const auto found = words_.find(word);
    return found != words_.end() ? found->second.mishaps : nullptr;
  }

  /// The address may have a new owner by now.
  void forget_if_freed(const void* word) {
    if (!any_) return;
    const std::lock_guard lock{mutex_};
    const auto found = words_.find(word);
    if (found != words_.end() && found->second.memory.expired()) words_.erase(found);
    any_ = !words_.empty();
  }

 private:
  struct Entry {
    std::weak_ptr<const void> memory;
    std::shared_ptr<os::Mishaps> mishaps;
  };

  std::atomic<bool> any_{false};
  std::mutex mutex_;
  std::map<const void*, Entry> words_;
};

/// Null for memory that is not shared.
inline Pages* pages_of(const Word<Cpu>& word) noexcept {
  using cannpp::detail::native_behind;
  const Mapping* mapping = native_behind<SharedPages>(word.memory->owner);
  if (mapping == nullptr) mapping = native_behind<Mapping>(word.memory->owner);
  return mapping != nullptr ? &mapping->piece_at(word.address) : nullptr;
}

}  // namespace cpu::detail

template <>
struct Signals<Cpu> {
  using Notify = cpu::detail::Notify;
  using SharedNotify = cpu::detail::SharedNotify;

  /// A stream that has failed leaves the word alone, and fails the waits for it instead.
  static void write_value(cpu::Queue* stream, const Word<Cpu>& word, std::uint64_t value) {
    stream->record([address = word.address, value, pages = cpu::detail::pages_of(word),
                    memory = std::weak_ptr<const void>{word.memory},
                    &skipped = cpu::detail::SkippedWrites::get()](const std::exception_ptr& failure) {
      if (!failure) {
        // A wait that is already queued may be for the value that was skipped.
        if (const auto mishaps = skipped.find(address)) mishaps->spare_later_waits();
        std::atomic_ref{*address}.store(value);
      } else if (pages != nullptr) {
        pages->report_skipped_write();
      } else {
        skipped.add(address, memory);
      }
      cpu::detail::wake_all(address);
    });
  }

  /// Sleeps on the stream's own host thread. Only `write_value` wakes it, but a copy, an operator or the host
  /// may change the word as well; so it also looks by itself, ever less often.
  static WaitOnHost wait_value(Cpu& /*backend*/, cpu::Queue* stream, const Word<Cpu>& word, Until until,
                               std::uint64_t value, Timeout timeout) {
    const auto load = [address = word.address] { return std::atomic_ref{*address}.load(); };
    if (stream->idle() && detail::satisfies(load(), until, value)) return {};
    auto& skipped = cpu::detail::SkippedWrites::get();
    skipped.forget_if_freed(word.address);
    return [=, &skipped, address = word.address, pages = cpu::detail::pages_of(word),
            queued = os::Mishaps::Clock::now()] {
      const detail::Deadline deadline{timeout};
      for (Milliseconds nap = first_nap;; nap = std::min(2 * nap, longest_nap)) {
        const std::uint64_t seen = load();
        if (detail::satisfies(seen, until, value)) return;
        const auto own = skipped.find(address);
        if (os::Mishaps* const mishaps = pages != nullptr ? &pages->mishaps : own.get()) {
          const auto cause = mishaps->fails(queued, [&] { return detail::satisfies(load(), until, value); });
          if (cause) refuse("{}", *cause);
        }
        cpu::detail::sleep_on(address, seen, deadline, nap);
      }
    };
  }

 private:
  static constexpr Milliseconds first_nap{1};
  static constexpr Milliseconds longest_nap{100};
};

static_assert(WaitsForValues<Cpu> && HasNotifies<Cpu>);

}  // namespace cannpp::inline CANNPP_ABI
