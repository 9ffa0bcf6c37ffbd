#pragma once

// Turns a case into contenders on shared data, and checks that they agree.

#include "arena.hpp"
#include "cases.hpp"
#include "problems.hpp"

#include <cannpp/cpu.hpp>

#include <cmath>
#include <complex>
#include <cstring>
#include <functional>
#include <memory>
#include <vector>

#ifdef CANNPP_BENCHMARK_PEERS
#include "peers/peers.hpp"
#endif

namespace cannpp::bench {

class Trial {
 public:
  Trial(const Stream<Cpu>& stream, const Case& shapes)
      : stream_{stream}, case_{shapes}, arena_{stream.device(), shapes.twist == Twist::unaligned ? 1U : 0U} {
    if (case_.work == Work::softmax) {
      with_type(case_.type, [&]<class T>(T) { set_up_softmax<T>(); });
    } else if (case_.work == Work::gradient) {
      with_type(case_.type, [&]<class T>(T) { set_up_gradient<T>(); });
    } else if (case_.work == Work::product_gradient) {
      set_up_product_gradient();
    } else {
      set_up_product();
    }
  }

  /// The memory that the case touches.
  [[nodiscard]] std::size_t footprint() const { return arena_.bytes(); }

  [[nodiscard]] const Traffic& traffic() const { return traffic_; }

  /// Planned under the stream's present limit.
  [[nodiscard]] Contender ours() const { return plan_(); }

  /// cannpp and then its peers. Throws unless all give the same result.
  [[nodiscard]] Contenders contenders() const {
    Contenders all{ours()};
    if (add_peers_) add_peers_(all);
    const std::vector<float> expected = result_of(all.front());
    float largest = 0;
    for (const float value : expected) largest = std::max(largest, std::abs(value));
    // The peers round sums and products to 16 bits on the way.
    const float tolerance =
        largest * (case_.type == Type::fp32 ? 2e-3F : 0.08F) + (case_.type == Type::fp16 ? 0x1p-24F : 0);
    for (const Contender& peer : std::span{all}.subspan(1)) {
      const auto close = [&](float a, float b) { return std::abs(a - b) <= tolerance; };
      if (!std::ranges::equal(expected, result_of(peer), close))
        refuse("{} disagrees with cannpp", peer.name);
    }
    return all;
  }

 private:
  using Complex = std::complex<float>;

  [[nodiscard]] bool in_place() const { return case_.twist == Twist::in_place; }

  template <class Op>
  void enter(const ArgsOf<Op, Cpu>& args, [[maybe_unused]] const auto& problem) {
    const auto operands = Op::operands(args);
    const std::size_t bytes = operands.back().view->size_bytes();
    for (const auto& [name, view, access] : operands) {
      if (view == nullptr || view->shape() != case_.shape) continue;
      (access == Access::write ? traffic_.outputs : traffic_.inputs)
          .emplace_back(static_cast<std::byte*>(view->native()), bytes);
    }
    plan_ = [this, args] {
      auto executor = std::make_shared<OpExecutor<Op, Cpu>>(get_workspace_size<Op>(stream_, args).executor);
      const auto run = [this, executor] {
        executor->execute(stream_);
        stream_.synchronize();
      };
      return Contender{"cannpp", run, case_.work != Work::interleaved_product};
    };
#ifdef CANNPP_BENCHMARK_PEERS
    add_peers_ = [problem](Contenders& all) { add_peers(problem, all); };
#endif
  }

  template <class T>
  void set_up_softmax() {
    const float masked_share = case_.twist == Twist::masked ? 0.9F : 0;
    const Tensor x = arena_.real(case_.type, case_.shape, -2, 2, case_.others.empty() ? masked_share : 0);
    Softmax problem{case_.type, x, {}, in_place() ? x : arena_.real(case_.type, case_.shape)};
    ArgsOf<FusedBiasSoftmax<T>, Cpu> args{.x = arena_.view<T>(x), .y = arena_.view<T>(problem.y)};
    for (const Shape& shape : case_.others) {
      problem.biases.push_back(arena_.real(case_.type, shape, -2, 2, args.bias1 ? 0 : masked_share));
      (args.bias1 ? args.bias2 : args.bias1) = arena_.view<T>(problem.biases.back());
    }
    real_output_ = problem.y;
    enter<FusedBiasSoftmax<T>>(args, problem);
  }

  template <class T>
  void set_up_gradient() {
    const Shape& shape = case_.shape;
    const std::int64_t depth = case_.others.front()[0];
    const Gradient problem{case_.type, arena_.real(case_.type, shape, 0, 2 / static_cast<float>(shape[2])),
                           arena_.real(case_.type, {shape[0], shape[1], depth}),
                           arena_.real(case_.type, {shape[0], shape[2], depth}),
                           arena_.real(case_.type, shape)};
    real_output_ = problem.out;
    enter<FusedSoftmaxGrad<T>>({arena_.view<T>(problem.probs), arena_.view<T>(problem.grad_output),
                                arena_.view<T>(problem.values), arena_.view<T>(problem.out)},
                               problem);
  }

  [[nodiscard]] TensorView<float, Cpu> re(const ComplexTensor& z) const { return arena_.view<float>(z.re); }
  [[nodiscard]] TensorView<float, Cpu> im(const ComplexTensor& z) const { return arena_.view<float>(z.im); }

  void set_up_product() {
    const ComplexTensor u = arena_.complex(case_.shape);
    const ComplexTensor v = arena_.complex(case_.others.empty() ? case_.shape : case_.others.front());
    const ComplexTensor w = in_place() ? u : arena_.complex(case_.shape);
    complex_outputs_ = {w};
    if (case_.work == Work::planar_product) {
      return enter<ComplexMul<float>>({re(u), im(u), re(v), im(v), re(w), im(w)}, Product{u, v, w});
    }
    const auto both = [&](const ComplexTensor& z) { return arena_.view<Complex>(z.interleaved); };
    enter<ComplexMul<Complex>>({both(u), both(v), both(w)}, Product{u, v, w});
  }

  void set_up_product_gradient() {
    const auto next = [&] { return arena_.complex(case_.shape); };
    const ProductGradient problem{next(), next(), next(), next(), next()};
    const auto& [gw, u, v, gu, gv] = problem;
    complex_outputs_ = {gu, gv};
    enter<ComplexMulGrad<float>>({re(gw), im(gw), re(u), im(u), re(v), im(v), re(gu), im(gu), re(gv), im(gv)},
                                 problem);
  }

  /// A sample of the outputs of one run.
  [[nodiscard]] std::vector<float> result_of(const Contender& contender) const {
    std::vector<float> sample;
    std::vector<std::function<void()>> afterwards;
    const auto watch = [&]<class T>(T, const Tensor& tensor, std::size_t first, std::size_t stride) {
      const std::size_t step = (tensor.size() / 50'000 * 2 + 1) * stride;
      const std::span elements{static_cast<T*>(tensor.data), tensor.size() * stride};
      for (std::size_t at = first; !in_place() && at < elements.size(); at += step) elements[at] = T{};
      afterwards.emplace_back([=, &sample] {
        for (std::size_t at = first; at < elements.size(); at += step) sample.push_back(elements[at]);
      });
    };
    if (in_place()) arena_.restore();
    if (complex_outputs_.empty()) with_type(case_.type, [&](auto zero) { watch(zero, real_output_, 0, 1); });
    for (const ComplexTensor& z : complex_outputs_) {
      contender.planar ? watch(0.0F, z.re, 0, 1) : watch(0.0F, z.interleaved, 0, 2);
      contender.planar ? watch(0.0F, z.im, 0, 1) : watch(0.0F, z.interleaved, 1, 2);
    }
    contender.run();
    for (const auto& collect : afterwards) collect();
    return sample;
  }

  const Stream<Cpu>& stream_;
  Case case_;
  Arena arena_;
  Traffic traffic_;
  Tensor real_output_{};
  std::vector<ComplexTensor> complex_outputs_;
  std::function<Contender()> plan_;
  std::function<void(Contenders&)> add_peers_;
};

}  // namespace cannpp::bench
