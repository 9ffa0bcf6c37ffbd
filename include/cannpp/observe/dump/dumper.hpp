#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/memory/pool.hpp>
#include <cannpp/observe/detail/follower.hpp>
#include <cannpp/observe/dump/dumped_tensor.hpp>
#include <cannpp/observe/dump/npy_folder.hpp>
#include <cannpp/observe/dump/snapshot.hpp>
#include <cannpp/runtime/detail/submission.hpp>
#include <cannpp/runtime/detail/work.hpp>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {

struct DumpOptions {
  /// Chooses the calls to dump, by the operator's name. The launching threads call it, several at once.
  std::function<bool(std::string_view)> only = nullptr;

  /// How much pinned memory the tensors in flight on one stream may take. One call always fits.
  std::size_t max_bytes = std::size_t{256} << 20;

  /// A launch that finds no room waits for its stream, and so does the destructor. They give up on a stream
  /// that finishes nothing for this long, since it may be waiting for them, and say so with an Error.
  Timeout patience = std::chrono::seconds{10};
};

/// What has become of the tensors of the calls that were chosen.
struct DumpCounts {
  std::size_t dumped = 0;
  std::size_t failed = 0;    ///< The call failed or was skipped after a failure, or the dump itself failed.
  std::size_t captured = 0;  ///< The call went into a graph instead of running.

  friend bool operator==(const DumpCounts&, const DumpCounts&) = default;
};

namespace detail {

/// One call's tensors on their way to the host.
struct StagedCall {
  struct Tensor {
    std::size_t position;
    std::string argument;
    ElementType type;
    Snapshot snapshot;
    BlockPtr staging = nullptr;  ///< Null for an empty tensor.
  };

  /// The inputs, or the outputs.
  struct Side {
    std::vector<Tensor> tensors;
    std::size_t bytes = 0;
    Ticket ticket = 0;  ///< Of its copies.
  };

  std::size_t number = 0;
  std::string op;
  std::source_location where;
  Timeline* timeline = nullptr;
  std::array<Side, 2> sides;
  std::size_t stamps_passed = 0;
  bool ran = true;
};

/// Queues copies of a call's inputs before it and of its outputs behind it, and hands each side on when the
/// stream has passed it. The inputs do not wait for the call, which may be the one that hangs.
template <Backend B>
class Dumper final : public Follower<B, StagedCall> {
 public:
  using Callback = std::function<void(const DumpedTensor&)>;

  Dumper(const DevicePtr<B>& home, std::optional<NpyFolder> files, Callback callback, DumpOptions options)
      : Follower<B, StagedCall>{home, {max_events, options.max_bytes, options.patience}},
        folder{std::move(files)},
        callback_{std::move(callback)},
        patience_{options.patience},
        only_{std::move(options.only)} {}

  const std::optional<NpyFolder> folder;

  [[nodiscard]] DumpCounts counts() const noexcept {
    return {dumped_.load(), failed_.load(), captured_.load()};
  }

  void finish() override {
    callback_ = nullptr;
    {
      const std::lock_guard lock{only_mutex_};
      only_ = [](std::string_view /*op*/) { return false; };
    }
    if (const std::size_t lost = unfinished_.load(); lost > 0) {
      refuse("{} tensors were not dumped, because their streams stood still for {} ms; call flush first",
             lost, patience_.limit().count());
    }
  }

 private:
  using Claim = typename Follower<B, StagedCall>::Claim;
  using Side = StagedCall::Side;

  static constexpr std::size_t max_events = 256;

  void before(const StreamLease<B>& lease, const Work<B>& work) override {
    if (work.kind != WorkKind::op && work.kind != WorkKind::kernel && work.kind != WorkKind::native) return;
    if (!chosen(work.site.name)) return;
    std::array sides = describe(work);
    const std::size_t tensors = sides[0].tensors.size() + sides[1].tensors.size();
    if (tensors == 0) return;
    if (lease.stream.capturing()) {
      captured_ += tensors;
      return;
    }
    this->throw_failure();  // Or a long run would learn of a full disk only at its end.

    auto claim = this->tracker.claim(lease, {3, sides[0].bytes + sides[1].bytes, true});
    if (!claim && this->tracker.closed()) return;
    if (!claim) {
      refuse("the dump has no room for more, and the work before this has stood still for {} ms",
             patience_.limit().count());
    }
    for (Side& side : sides) {
      for (auto& tensor : side.tensors) {
        const std::size_t bytes = tensor.snapshot.staged_bytes();
        if (bytes > 0) tensor.staging = lease.device->allocate(MemorySpace::pinned_host, bytes);
      }
    }
    *claim->job = {calls_++, std::string{work.site.name}, work.site.where, &lease.stream.timeline,
                   std::move(sides)};
    claim->stamp(lease);
    stage(lease, work, *claim, claim->job->sides[0]);
    this->park(work, std::move(claim));
  }

  void after(const StreamLease<B>& lease, const Work<B>& work, bool queued) noexcept override {
    const auto claim = this->unpark(work);
    if (!claim) return;
    Side& outputs = claim->job->sides[1];
    if (!queued) {
      failed_ += outputs.tensors.size();
    } else if (lease.stream.capturing()) {  // A capture has begun during the call.
      captured_ += outputs.tensors.size();
    } else {
      this->keeping_failure([&] { stage(lease, work, *claim, outputs); });
    }
  }

  bool chosen(std::string_view op) {
    const std::shared_lock lock{only_mutex_};
    return !only_ || only_(op);
  }

  /// Nobody knows whether another library reads what it writes.
  static std::array<Side, 2> describe(const Work<B>& work) {
    const bool outputs_are_inputs = work.kind == WorkKind::native || work.may_read_outputs;
    std::array<Side, 2> sides;
    for (std::size_t position = 0; position < work.operands.size(); ++position) {
      const Operand<B>& operand = work.operands[position];
      if (operand.view == nullptr) continue;
      const auto add = [&](Side& side) {
        const ElementType type = operand.view->type();
        side.tensors.push_back(
            {position, std::string{operand.name}, type, {operand.view->layout(), type.size}});
        side.bytes += side.tensors.back().snapshot.staged_bytes();
      };
      if (operand.access != Access::write || outputs_are_inputs) add(sides[0]);
      if (operand.access == Access::write) add(sides[1]);
    }
    return sides;
  }

  void stage(const StreamLease<B>& lease, const Work<B>& work, Claim& claim, Side& side) {
    const std::size_t count = side.tensors.size();
    unfinished_ += count;
    try {
      for (const auto& tensor : side.tensors) copy(lease, work, tensor);
      side.ticket = lease.stream.timeline.submitted();
      claim.stamp(lease, side.bytes);
    } catch (...) {
      unfinished_ -= count;
      failed_ += count;
      throw;
    }
  }

  static void copy(const StreamLease<B>& lease, const Work<B>& work, const StagedCall::Tensor& tensor) {
    if (!tensor.staging) return;
    // Staging is no buffer of the user's, so that no other observer hears of it.
    const auto keep_staging = [&](Block* block) {
      block->stamp(lease.stream.timeline, lease.stream.timeline.issue());
    };
    const std::unique_ptr<Block, decltype(keep_staging)> staging{tensor.staging.get(), keep_staging};
    const Work<B> reading{WorkKind::copy, work.site, work.operands.subspan(tensor.position, 1)};

    const AnyView<B>& view = *reading.operands[0].view;
    const auto& memory = *Internals::of(view);
    tensor.snapshot.for_each_piece([&](std::size_t from, std::size_t to, std::size_t bytes) {
      Submission<B> submission{lease, reading};  // Each copy may reserve a workspace.
      lease.device->backend.copy(
          lease.stream.native(),
          {static_cast<std::byte*>(Internals::address(view)) + from, bytes, memory.space, memory.device->id,
           memory.loan != nullptr},
          {static_cast<std::byte*>(staging->data()) + to, bytes, MemorySpace::pinned_host, lease.device->id},
          submission);
    });
  }

  /// A side is good if the stream was running at the stamps on both its ends.
  void passed(StagedCall& call, const typename Tracker<B, StagedCall>::Passage& passage) noexcept override {
    const bool good = std::exchange(call.ran, passage.ran) && passage.ran;
    const std::size_t stamp = call.stamps_passed++;
    if (stamp == 0) return;
    Side& side = call.sides[stamp - 1];
    if (passage.ran) call.timeline->mark_finished(side.ticket);  // So that the pool can reuse the staging.
    for (auto& tensor : side.tensors) {
      bool dumped = false;
      this->keeping_failure([&] {
        if (good) hand_on(call, tensor, stamp == 2);
        dumped = good;
      });
      tensor.staging.reset();
      ++(dumped ? dumped_ : failed_);
      --unfinished_;
    }
  }

  void hand_on(const StagedCall& call, const StagedCall::Tensor& tensor, bool output) {
    struct alignas(allocation_alignment) Line {
      std::array<std::byte, allocation_alignment> bytes;
    };
    const Snapshot& snapshot = tensor.snapshot;
    const auto* data = static_cast<const std::byte*>(tensor.staging ? tensor.staging->data() : nullptr);
    std::unique_ptr<Line[]> gathered;
    if (!snapshot.dense()) {
      if (snapshot.size() > physical_memory_bytes() / tensor.type.size) {
        refuse("{} of {}, with shape {}, is larger than the host's memory", tensor.argument, call.op,
               snapshot.shape());
      }
      gathered = std::make_unique_for_overwrite<Line[]>(snapshot.dense_bytes() / sizeof(Line) + 1);
      auto* const out = reinterpret_cast<std::byte*>(gathered.get());
      snapshot.gather(std::exchange(data, out), out);
    }
    const DumpedTensor dumped{call.number, call.op,     tensor.position,  tensor.argument,
                              output,      tensor.type, snapshot.shape(), {data, snapshot.dense_bytes()},
                              call.where};
    if (folder) return folder->write(dumped);
    this->call_user([&] { callback_(dumped); });
  }

  Callback callback_;
  const Timeout patience_;
  std::shared_mutex only_mutex_;  // A launch may outlast the scope, and what the user's function refers to.
  std::function<bool(std::string_view)> only_;
  std::atomic<std::size_t> calls_{0};
  std::atomic<std::size_t> unfinished_{0};
  std::atomic<std::size_t> dumped_{0};
  std::atomic<std::size_t> failed_{0};
  std::atomic<std::size_t> captured_{0};
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI
