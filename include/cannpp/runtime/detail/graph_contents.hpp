#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/memory/timeline.hpp>
#include <cannpp/runtime/detail/allocation.hpp>
#include <cannpp/runtime/detail/host_function.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/submission.hpp>
#include <cannpp/runtime/graph_backend.hpp>
#include <cannpp/runtime/operand.hpp>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// Refuses memory that a graph on `device` could not keep or reach.
template <Backend B>
void check_holdable(const Operand<B>& operand, int device) {
  if (operand.view == nullptr) return;
  const Allocation<B>& memory = *Internals::of(*operand.view);
  if (memory.device->id != device) {
    refuse("{} is on device {}, but a graph keeps to device {}", operand.name, memory.device->id, device);
  }
  if (memory.loan) refuse("{} is pinned only for a scope, so a graph cannot keep it", operand.name);
}

template <Backend B>
BranchCondition condition_on(const Operand<B>& value, int device, Comparison comparison,
                             std::int64_t constant) {
  const AnyView<B>& view = *value.view;
  check_usable<B>({&value, 1}, device);
  if (view.size() != 1) refuse("value must have one element, but has shape {}", view.shape());
  if (Internals::of(view)->space != MemorySpace::device) refuse("value must be in device memory");
  if (comparison < Comparison::less || comparison > Comparison::greater_equal) {
    refuse("{} is no Comparison", static_cast<unsigned>(comparison));
  }
  return {Internals::address(view), view.type().size == sizeof(std::int64_t), comparison, constant};
}

/// Everything that a graph, or one task of it, keeps alive.
template <Backend B>
class Holdings {
 public:
  std::size_t calls = 0;  ///< How many pieces of work it is for.

  /// A tensor that many calls use is kept once.
  void add(const Operand<B>& operand) {
    if (operand.view == nullptr) return;
    const AnyView<B>& view = *operand.view;
    const Access access = operand.access == Access::write ? Access::write : Access::read;
    const Key key{Internals::of(view).get(), view.footprint().begin(), view.type().size, view.size(), access};
    for (auto [at, end] = known_.equal_range(key); at != end; ++at) {
      const AnyView<B>& known = uses_[at->second].view;
      if (known.shape() == view.shape() && known.strides() == view.strides()) return;
    }
    uses_.push_back({std::string{operand.name}, view, access});
    known_.emplace(key, uses_.size() - 1);
  }

  /// Names a new tensor after its call, so that an observer can say where in the graph it is used.
  void add(const Operand<B>& operand, const CallSite& site) {
    const std::size_t known = tensors();
    add(operand);
    if (tensors() == known) return;
    uses_.back().name += fmt::format(" of {} at {}:{}", site.name, site.where.file_name(), site.where.line());
  }

  void add_workspace(std::shared_ptr<Allocation<B>> memory) { workspaces_.insert(std::move(memory)); }
  void add_object(std::shared_ptr<const void> object) { objects_.insert(std::move(object)); }

  void take_over(Holdings& other) {
    for (std::size_t index = 0; index < other.tensors(); ++index) add(other.operand(index));
    workspaces_.merge(other.workspaces_);
    objects_.merge(other.objects_);
  }

  [[nodiscard]] std::size_t tensors() const noexcept { return uses_.size(); }

  /// In the order of first use. It points into this object.
  [[nodiscard]] Operand<B> operand(std::size_t index) const noexcept {
    return {uses_[index].name, &uses_[index].view, uses_[index].access};
  }

  /// Leaves it to a stream's timeline to keep everything until `ticket` has finished.
  void hand_to(const DevicePtr<B>& device, Timeline& timeline, Ticket ticket) const {
    for (const Use& use : uses_) keep_alive(Internals::of(use.view), device, timeline, ticket);
    for (const auto& workspace : workspaces_) keep_alive(workspace, device, timeline, ticket);
    for (const auto& object : objects_) timeline.hold(ticket, object);
  }

 private:
  using Key = std::tuple<const void*, std::uintptr_t, std::size_t, std::size_t, Access>;

  struct Use {
    std::string name;
    AnyView<B> view;
    Access access;
  };

  std::deque<Use> uses_;
  std::multimap<Key, std::size_t> known_;
  std::set<std::shared_ptr<Allocation<B>>> workspaces_;
  std::set<std::shared_ptr<const void>, std::owner_less<>> objects_;
};

/// What queued replays need besides memory.
template <HasGraphs B>
struct GraphCore {
  explicit GraphCore(const StreamLease<B>& lease) : native{lease.device->backend}, place{lease} {
    place.earlier_work = 0;
  }

  NativeGraph<B> native;
  StreamPlace<B> place;  ///< Of the running replay. Only code in that replay touches it.
  bool needs_place = false;
};

/// What a recording produces.
template <HasGraphs B>
struct GraphContents {
  /// All its tensors, in the order of first use, by which an observer knows what a replay itself has written.
  void list(std::vector<Operand<B>>& operands) const {
    const auto append = [&](const Holdings<B>& from, std::size_t begin, std::size_t end) {
      for (std::size_t index = begin; index < end; ++index) operands.push_back(from.operand(index));
    };
    std::size_t listed = 0;
    for (std::size_t task = 0; task < tasks.size(); ++task) {
      append(holdings, std::exchange(listed, task_places[task]), task_places[task]);
      append(tasks[task], 0, tasks[task].tensors());
    }
    append(holdings, listed, holdings.tensors());
  }

  Holdings<B> holdings;  ///< Of the work outside tasks.
  std::deque<Holdings<B>> tasks;
  std::vector<std::size_t> task_places;  ///< How many of the other tensors come before each task.
  std::shared_ptr<GraphCore<B>> core;    // Last, so that it dies before the memory that it names.
};

}  // namespace cannpp::inline CANNPP_ABI::detail
