#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/memory/pool.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>
#include <cannpp/runtime/detail/work.hpp>
#include <cannpp/runtime/operand.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

/// Keeps `memory` until `ticket` has finished on a timeline of `device`. Returns whether that timeline now
/// holds one more object.
template <Backend B>
bool keep_alive(const std::shared_ptr<Allocation<B>>& memory, const DevicePtr<B>& device, Timeline& timeline,
                Ticket ticket) {
  if (!memory->block) return memory->owner.use_count() > 0 && timeline.hold(ticket, memory->owner);
  if (memory->device == device) {
    memory->block->stamp(timeline, ticket);
    return false;
  }
  // Another device's block may outlive this timeline, and so cannot point at it.
  if (!timeline.hold_memory(ticket, memory)) return false;
  memory->device->note_peer(device);
  return true;
}

/// Surrounds the backend call that queues a piece of work. When it ends, the work's memory is bound to the
/// stream's timeline; also after an exception, since part of the work may have been queued by then. Under
/// capture the graph takes the memory instead, or refuses the work.
template <Backend B>
class Submission final : public Scratch {
 public:
  Submission(const StreamLease<B>& lease, const Work<B>& work)
      : lease_{lease}, work_{work}, recorder_{lease.stream.recorder()} {
    if (recorder_) recorder_->admit(lease, work);
  }

  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;

  ~Submission() {
    if (recorder_) {
      if (graph_workspace_) recorder_->keep_workspace(lease_, std::move(graph_workspace_));
      return;
    }
    if constexpr (FinishesInline<B>) {
      if (lease_.device->backend.stream_idle(lease_.stream.native())) return;
    }
    ticket_ = lease_.stream.timeline.issue();
    for (const Operand<B>& operand : work_.operands) {
      if (operand.view != nullptr) keep(*operand.view);
    }
    if (work_.workspace != nullptr) keep(*work_.workspace);
    if (object_) holds_more_ |= lease_.stream.timeline.hold(ticket_, std::move(object_));
    if (scratch_) {
      scratch_->stamp(lease_.stream.timeline, ticket_);
      lease_.stream.workspace.keep(std::move(scratch_));
    }
    // A program that brings new owners with each call may never synchronise, and still wants the old ones
    // back.
    if (holds_more_) lease_.stream.poll();
  }

  /// A workspace from the pool.
  void* reserve(std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    if (recorder_) {
      graph_workspace_ = recorder_->take_workspace(lease_, bytes);
      return graph_workspace_->block->data();
    }
    scratch_ = lease_.stream.workspace.take();
    if (!scratch_ || scratch_->bytes() < bytes) {
      scratch_.reset();
      scratch_ = lease_.device->allocate(MemorySpace::device, bytes);
    }
    return scratch_->data();
  }

  /// Keeps one more object for as long as the work needs it. At most once.
  void hold(std::shared_ptr<const void> object) {
    if (recorder_) return recorder_->hold(std::move(object));
    object_ = std::move(object);
  }

 private:
  void keep(const AnyView<B>& view) {
    const auto& memory = Internals::of(view);
    holds_more_ |= keep_alive(memory, lease_.device, lease_.stream.timeline, ticket_);
    if (memory->loan) memory->loan->note_use(lease_, ticket_);
  }

  const StreamLease<B>& lease_;
  const Work<B>& work_;
  const std::shared_ptr<Recorder<B>> recorder_;
  std::shared_ptr<const void> object_;
  std::shared_ptr<Allocation<B>> graph_workspace_;
  BlockPtr scratch_;
  Ticket ticket_ = 0;
  bool holds_more_ = false;
};

/// Shows work to the observers and keeps its memory, around `queue`, which makes the backend's call.
template <Backend B, std::invocable<Submission<B>&> Queue>
decltype(auto) submit(const StreamLease<B>& lease, const Work<B>& work, const Queue& queue) {
  const Observed<B> observed{lease, work};
  Submission<B> submission{lease, work};
  return queue(submission);
}

}  // namespace cannpp::inline CANNPP_ABI::detail
