#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/memory/pool.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>
#include <cannpp/runtime/detail/work.hpp>
#include <cannpp/runtime/operand.hpp>

#include <concepts>
#include <cstddef>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// Surrounds the backend call that queues a piece of work. When it ends, the work's memory is bound to the
/// stream's timeline; also after an exception, since part of the work may have been queued by then.
template <Backend B>
class Submission final : public Scratch {
 public:
  Submission(const StreamLease<B>& lease, const Work<B>& work) noexcept : lease_{lease}, work_{work} {}
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;

  ~Submission() {
    if constexpr (FinishesInline<B>) {
      if (lease_.device->backend.stream_idle(lease_.stream.native())) return;
    }
    ticket_ = lease_.stream.timeline.issue();
    for (const Operand<B>& operand : work_.operands) {
      if (operand.view != nullptr) keep_alive(*operand.view);
    }
    if (work_.workspace != nullptr) keep_alive(*work_.workspace);
    if (scratch_) {
      scratch_->stamp(lease_.stream.timeline, ticket_);
      lease_.stream.keep_workspace(std::move(scratch_));
    }
    // A program that brings new owners with each call may never synchronise, and still wants the old ones
    // back.
    if (holds_more_) lease_.stream.poll();
  }

  /// A workspace from the pool.
  void* reserve(std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    scratch_ = lease_.stream.take_workspace();
    if (!scratch_ || scratch_->bytes() < bytes) {
      scratch_.reset();
      scratch_ = lease_.device->allocate(MemorySpace::device, bytes);
    }
    return scratch_->data();
  }

 private:
  void keep_alive(const AnyView<B>& view) {
    Timeline& timeline = lease_.stream.timeline;
    const auto& memory = Internals::of(view);
    if (memory->block && memory->device == lease_.device) {
      memory->block->stamp(timeline, ticket_);
    } else if (memory->block) {
      // Another device's block may outlive this timeline, and so cannot point at it.
      if (!timeline.hold_memory(ticket_, memory)) return;
      holds_more_ = true;
      memory->device->note_peer(lease_.device);
    } else if (memory->owner.use_count() > 0) {
      holds_more_ |= timeline.hold(ticket_, memory->owner);
    } else if (memory->loan) {
      memory->loan->note_use(lease_, ticket_);
    }
  }

  const StreamLease<B>& lease_;
  const Work<B>& work_;
  BlockPtr scratch_;
  Ticket ticket_ = 0;
  bool holds_more_ = false;
};

/// The one way by which a user's work reaches a stream: `queue` makes the backend's call.
template <Backend B, std::invocable<Submission<B>&> Queue>
decltype(auto) submit(const StreamLease<B>& lease, const Work<B>& work, const Queue& queue) {
  const Observed<B> observed{lease, work};
  Submission<B> submission{lease, work};
  return queue(submission);
}

}  // namespace cannpp::inline CANNPP_ABI::detail
