#pragma once

#include <cannpp/memory/timeline.hpp>

#include <atomic>
#include <cstddef>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// One native allocation, and the last work that used it on each stream.
class Block {
 public:
  struct Use {
    Timeline* timeline;  // Lives as long as the device.
    std::atomic<Ticket> ticket;
    Use* next;
  };

  Block(void* data, std::size_t bytes) noexcept : data_{data}, bytes_{bytes} {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  ~Block() {
    for (Use* use = uses_.load(); use != nullptr;) delete std::exchange(use, use->next);
  }

  [[nodiscard]] void* data() const noexcept { return data_; }

  /// How many may be touched.
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  /// Lock-free, since many threads may launch on one block. Allocates only on a stream's first use.
  void stamp(Timeline& timeline, Ticket ticket) {
    Use* const first = uses_.load();
    for (Use* use = first; use != nullptr; use = use->next) {
      if (use->timeline == &timeline) return raise_to(use->ticket, ticket);
    }
    auto* use = new Use{&timeline, ticket, first};
    while (!uses_.compare_exchange_weak(use->next, use)) {
    }
  }

  /// A use that is not known to be over, or null if the block may be handed out again.
  [[nodiscard]] const Use* unfinished_use() const noexcept {
    const Use* use = uses_.load();
    while (use != nullptr && use->timeline->reached(use->ticket.load())) use = use->next;
    return use;
  }

 protected:
  void set_data(void* data) noexcept { data_ = data; }
  void set_bytes(std::size_t bytes) noexcept { bytes_ = bytes; }

 private:
  void* data_;
  std::size_t bytes_;
  std::atomic<Use*> uses_{nullptr};
};

}  // namespace cannpp::inline CANNPP_ABI::detail
