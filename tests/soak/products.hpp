#pragma once

// The steps that multiply: at once, through an executor, and through a graph. The last two outlive the
// handles of their buffers.

#include "holdings.hpp"

#include <cannpp/runtime/graph.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

namespace cannpp::soak {

/// Of one thread, on one device.
template <Backend B>
class Products {
 public:
  Products(Holdings<B>& held, Random& random, std::size_t id) : held_{held}, random_{random}, id_{id} {}

  void multiply() {
    const auto chosen = choose();
    write(lane_for(chosen.model), chosen.model, [&](const Stream<B>& stream) {
      std::optional<ResLimitScope<B>> limit;
      if (random_.one_in(4)) limit.emplace(stream, ResLimit{.vector_cores = 1});
      cannpp::run<Op>(stream, chosen.args);
    });
  }

  void plan() {
    const auto chosen = choose();
    if (executor_ && planned_.w.count == chosen.model.w.count) {
      executor_->rebind(chosen.args);
    } else {
      auto planned = get_workspace_size<Op>(*held_.any_lane(id_)->stream(), chosen.args);
      held_.discard(
          std::exchange(executor_, std::make_shared<OpExecutor<Op, B>>(std::move(planned.executor))));
    }
    planned_ = chosen.model;
  }

  void execute() {
    if (!executor_) return plan();
    write(lane_for(planned_), planned_, [&](const Stream<B>& stream) {
      if (random_.one_in(2)) return executor_->execute(stream);
      DeviceBuffer<std::byte, B> workspace{held_.device(id_), executor_->workspace_size()};
      executor_->execute(stream, workspace);
    });
  }

  /// Updates the graph if both products are one kernel on every backend, and otherwise captures another.
  void capture() {
    const auto chosen = choose();
    const LanePtr<B> lane = held_.own_lane(id_);
    if (lane->failure != FailureLedger::none) return;
    const auto stream = lane->stream();
    const auto work = [&] { cannpp::run<Op>(*stream, chosen.args); };
    auto graph = std::move(graph_);  // An update that throws may leave it unfit to replay.
    if (graph && !captured_.conjugate_v && !chosen.model.conjugate_v) {
      graph->update(*stream, task_, work);
    } else {
      held_.discard(std::move(graph));
      Capture<B> capture{*stream};
      task_ = capture.task(*stream, work);
      graph = std::make_shared<Graph<B>>(capture.end());
    }
    graph_ = std::move(graph);
    captured_ = chosen.model;
  }

  /// Not on a stream that has failed: the graph's next replay would wait for it, and spread the failure.
  void replay() {
    if (!graph_) return capture();
    const LanePtr<B> lane = lane_for(captured_);
    if (lane->failure != FailureLedger::none) return;
    write(lane, captured_, [&](const Stream<B>& stream) { graph_->replay(stream); });
  }

 private:
  using Op = ComplexMul<Value>;

  /// w = u·v.
  struct Model {
    Part<B> u, v, w;
    bool conjugate_v;
  };

  struct Choice {
    Model model;
    ArgsOf<Op, B> args;
  };

  Choice choose() {
    const Buffer<B>& u = held_.buffer(id_);
    const Buffer<B>& v = held_.buffer(id_);
    const Buffer<B>& w = held_.buffer(id_);
    const std::size_t count = held_.count_within(std::min({u.size(), v.size(), w.size()}));
    const std::size_t shift = held_.any_shift();
    const Model model{u.part(count, shift), v.part(count, shift), w.part(count, shift), random_.one_in(4)};
    return {model, {u.view(model.u), v.view(model.v), w.view(model.w), model.conjugate_v}};
  }

  LanePtr<B> lane_for(const Model& model) { return held_.lane_for(id_, {model.u, model.v, model.w}); }

  void write(const LanePtr<B>& lane, const Model& model, const std::invocable<const Stream<B>&> auto& queue) {
    held_.write(lane, model.w, product(model.u.values(), model.v.values(), model.conjugate_v), queue);
  }

  Holdings<B>& held_;
  Random& random_;
  std::size_t id_;
  std::shared_ptr<OpExecutor<Op, B>> executor_;
  Model planned_{};
  std::shared_ptr<Graph<B>> graph_;
  GraphTask task_;
  Model captured_{};
};

}  // namespace cannpp::soak
