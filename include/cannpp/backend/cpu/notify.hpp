#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/backend/cpu/futex.hpp>
#include <cannpp/backend/cpu/shared_memory.hpp>
#include <cannpp/backend/os/mishaps.hpp>
#include <cannpp/runtime/signal/contract.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>

namespace cannpp::inline CANNPP_ABI::cpu::detail {

/// A notify is one futex word. A wait sleeps on its stream's own host thread. Thread-safe.
class Notify {
 public:
  explicit Notify(Cpu& /*backend*/) : Notify{own_word_, own_mishaps_} {}
  Notify(const Notify&) = delete;
  Notify& operator=(const Notify&) = delete;
  ~Notify() { mishaps_.listen(nullptr); }

  [[nodiscard]] std::uint32_t* native() const noexcept { return &word_; }

  /// A stream that has failed passes that on, as it does through an event.
  void raise(Queue* stream) {
    ++raisers_;
    stream->record([this](const std::exception_ptr& failure) {
      const std::atomic_ref word{word_};
      std::uint32_t seen = word.load();
      while (!word.compare_exchange_weak(seen, failure ? seen | skipped : (seen | raised) & ~skipped)) {
      }
      wake_all(&word_);
      abandon();
    });
  }

  WaitOnHost wait(Queue* stream, Timeout timeout) {
    if (stream->idle() && take(raised)) return {};
    return [this, timeout, queued = os::Mishaps::Clock::now()] {
      const cannpp::detail::Deadline deadline{timeout};
      while (true) {
        const std::uint32_t seen = std::atomic_ref{word_}.load();
        if (take(raised)) return;
        if (take(skipped)) refuse("the stream that was to raise the notify had failed");
        const auto is_up = [this] { return (std::atomic_ref{word_}.load() & (raised | skipped)) != 0; };
        if (const auto cause = mishaps_.fails(queued, is_up)) refuse("{}", *cause);
        if ((seen & (raised | skipped)) == 0) sleep_on(&word_, seen, deadline);
      }
    };
  }

  void abandon() noexcept {
    if (--raisers_ == 0) own_mishaps_.set_deserted("the notify was destroyed with no raise queued");
  }

 protected:
  Notify(std::uint32_t& word, os::Mishaps& mishaps) : word_{word}, mishaps_{mishaps} {
    mishaps.listen([this] {
      std::atomic_ref{word_} += nudge;
      wake_all(&word_);
    });
  }

 private:
  static constexpr std::uint32_t raised = 1;
  static constexpr std::uint32_t skipped = 2;
  // Changes the word, so that a wait on its way to sleep looks again.
  static constexpr std::uint32_t nudge = 4;

  bool take(std::uint32_t bit) const noexcept { return (std::atomic_ref{word_}.fetch_and(~bit) & bit) != 0; }

  std::uint32_t own_word_ = 0;
  os::Mishaps own_mishaps_;
  std::uint32_t& word_;
  os::Mishaps& mishaps_;
  std::atomic<std::size_t> raisers_{1};  // The handle, and each raise that is queued.
};

/// Its word is on a shared page, and it outlasts its handle since another process may still raise it.
class SharedNotify : public SharedPages, public Notify {
 public:
  SharedNotify(Cpu& backend, const auto& size_or_invitation)
      : SharedPages{backend, size_or_invitation},
        Notify{*static_cast<std::uint32_t*>(data()), pieces().front()->mishaps} {}
};

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail
