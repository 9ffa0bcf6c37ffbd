// The loops that help oneDNN, and the hardware's limits. Compiled once per instruction set, which LOOPS
// names.

#include "loops.hpp"
#include "peers.hpp"

#include "split.hpp"
#include "timing.hpp"

#include <cannpp/core/error.hpp>
#include <cannpp/core/walk.hpp>

#include <cstdint>
#include <utility>

#define HWY_HEADER_ONLY
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cannpp::bench {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> floats;
constexpr std::size_t lanes = hn::MaxLanes(floats);
using Vector = hn::Vec<decltype(floats)>;

template <class T>
using Lane =
    std::conditional_t<std::same_as<T, float>, float,
                       std::conditional_t<std::same_as<T, float16>, hwy::float16_t, hwy::bfloat16_t>>;

template <class T>
HWY_INLINE Vector read(const T* from, std::size_t count) {
  const hn::Rebind<T, decltype(floats)> stored;
  const auto raw = count >= lanes ? hn::LoadU(stored, from) : hn::LoadN(stored, from, count);
  if constexpr (sizeof(T) == 2) {
    return hn::PromoteTo(floats, raw);
  } else {
    return raw;
  }
}

template <class T>
HWY_INLINE void write(Vector values, T* to, std::size_t count) {
  const hn::Rebind<T, decltype(floats)> stored;
  hn::Vec<decltype(stored)> raw;
  if constexpr (sizeof(T) == 2) {
    raw = hn::DemoteTo(stored, values);
  } else {
    raw = values;
  }
  count >= lanes ? hn::StoreU(raw, stored, to) : hn::StoreN(raw, stored, to, count);
}

template <class In, class Out, std::size_t Biases>
std::function<void()> bias_loop(const Softmax& problem, void* sum) {
  std::array<const In*, 3> inputs{static_cast<const In*>(problem.x.data)};
  std::vector<Layout> layouts(3, Layout{problem.x.shape});
  for (std::size_t k = 0; k < Biases; ++k) {
    inputs[k + 1] = static_cast<const In*>(problem.biases[k].data);
    layouts[k + 1] = Layout{problem.biases[k].shape};
  }
  using Walk = detail::Walk<3>;
  const Walk walk{problem.x.shape, 1, {layouts.data(), &layouts[1], &layouts[2]}};
  const auto width = static_cast<std::size_t>(problem.x.shape.from_back(0));
  return [=, rows = problem.x.size() / width] {
    split_over_threads(rows, [&](std::size_t begin, std::size_t end) {
      for (Walk::Cursor row{walk, begin, end}; !row.done(); row.advance(1)) {
        const In* const x = inputs[0] + row.offsets()[0];
        const In* const first = inputs[1] + (Biases > 0 ? row.offsets()[1] : 0);
        const In* const second = inputs[2] + (Biases > 1 ? row.offsets()[2] : 0);
        Out* const to = static_cast<Out*>(sum) + row.offsets()[0];
        const auto add = [&](std::size_t at, std::size_t count) {
          Vector total = read(x + at, count);
          if constexpr (Biases > 0) total = hn::Add(total, read(first + at, count));
          if constexpr (Biases > 1) total = hn::Add(total, read(second + at, count));
          write(total, to + at, count);
        };
        const std::size_t whole = width - width % lanes;
        const std::size_t rest = width % lanes;
        for (std::size_t at = 0; at < whole; at += lanes) add(at, lanes);
        if (rest > 0) add(whole, rest);
      }
    });
  };
}

std::function<void()> add_biases(const Softmax& problem, void* sum, Type sum_type) {
  return with_type(problem.type, [&]<class T>(T) {
    return with_type(sum_type, [&]<class Sum>(Sum) {
      if (problem.biases.empty()) return bias_loop<Lane<T>, Lane<Sum>, 0>(problem, sum);
      return problem.biases.size() == 1 ? bias_loop<Lane<T>, Lane<Sum>, 1>(problem, sum)
                                        : bias_loop<Lane<T>, Lane<Sum>, 2>(problem, sum);
    });
  });
}

std::function<void()> softmax_backward(const Tensor& probs, const Tensor& g) {
  const auto width = static_cast<std::size_t>(g.shape.from_back(0));
  const auto one_row = [width](const float* p, float* row) {
    Vector sums[2] = {hn::Zero(floats), hn::Zero(floats)};
    const std::size_t whole = width - width % lanes;
    const std::size_t rest = width % lanes;
    if (rest > 0) sums[0] = hn::Mul(read(p + whole, rest), read(row + whole, rest));
    for (std::size_t at = 0; at < whole; at += lanes)
      sums[0] = std::exchange(sums[1], hn::MulAdd(read(p + at, lanes), read(row + at, lanes), sums[0]));
    const Vector mean = hn::SumOfLanes(floats, hn::Add(sums[0], sums[1]));
    const auto finish = [&](std::size_t at, std::size_t count) {
      write(hn::Mul(read(p + at, count), hn::Sub(read(row + at, count), mean)), row + at, count);
    };
    for (std::size_t at = 0; at < whole; at += lanes) finish(at, lanes);
    if (rest > 0) finish(whole, rest);
  };
  return [=, rows = g.size() / width] {
    split_over_threads(rows, [&](std::size_t begin, std::size_t end) {
      for (std::size_t at = begin * width; at < end * width; at += width)
        one_row(static_cast<const float*>(probs.data) + at, static_cast<float*>(g.data) + at);
    });
  };
}

constexpr std::size_t line = 64;

template <std::size_t Inputs, std::size_t Outputs, bool PastCache, bool Prefetch>
Contender mover(const Traffic& traffic) {
  const auto aligned = [](std::span<std::byte> bytes) {
    return reinterpret_cast<float*>(bytes.data() +
                                    (0 - reinterpret_cast<std::uintptr_t>(bytes.data())) % line);
  };
  std::array<float*, Inputs> inputs{};
  std::array<float*, Outputs> outputs{};
  std::ranges::transform(traffic.inputs, inputs.begin(), aligned);
  std::ranges::transform(traffic.outputs, outputs.begin(), aligned);
  const std::size_t count = (traffic.outputs[0].size() / line - 1) * line / sizeof(float);

  const auto move = [=](std::size_t begin, std::size_t end) {
    const auto from = inputs;  // Copies that no store can change.
    const auto to = outputs;
    static const volatile float unknown_zero = 0;
    const Vector zero = hn::Set(floats, unknown_zero);
    for (std::size_t at = begin; at < end; at += lanes) {
      // Every input is needed, and yet a tensor that is updated in place keeps its contents.
      Vector values[Inputs];
      Vector nothing = zero;
      for (std::size_t k = 0; k < Inputs; ++k) {
        if constexpr (Prefetch) hwy::Prefetch(from[k] + std::min(at + 512, end));
        values[k] = hn::Load(floats, from[k] + at);
        nothing = hn::And(nothing, values[k]);
      }
      for (std::size_t k = 0; k < Outputs; ++k) {
        const Vector value = hn::Xor(values[k], nothing);  // A compiler sees that a | (a & b) is a.
        PastCache ? hn::Stream(value, floats, to[k] + at) : hn::Store(value, floats, to[k] + at);
      }
    }
    if constexpr (PastCache) hwy::FlushStream();
  };
  if (omp_get_max_threads() == 1) return {"limit", [=] { move(0, count); }};
  return {"limit", [=] { split_over_threads(count, move); }};
}

template <std::size_t Inputs, std::size_t Outputs>
Contenders movers(const Traffic& traffic) {
  return {mover<Inputs, Outputs, false, false>(traffic), mover<Inputs, Outputs, false, true>(traffic),
          mover<Inputs, Outputs, true, false>(traffic), mover<Inputs, Outputs, true, true>(traffic)};
}

Contenders move_only(const Traffic& traffic) {
  const std::pair mix{traffic.inputs.size(), traffic.outputs.size()};
  for (const auto& [known, make] : {std::pair{decltype(mix){1, 1}, &movers<1, 1>},
                                    {{2, 1}, &movers<2, 1>},
                                    {{3, 1}, &movers<3, 1>},
                                    {{2, 2}, &movers<2, 2>},
                                    {{4, 2}, &movers<4, 2>},
                                    {{6, 4}, &movers<6, 4>}}) {
    if (mix == known) return make(traffic);
  }
  refuse("no loop reads {} tensors and writes {}", mix.first, mix.second);
}

double multiply_adds_per_microsecond() {
  constexpr std::size_t rounds = 1 << 18;
  constexpr std::size_t chains = 12;
  const auto multiply = [](std::size_t begin, std::size_t end) {
    Vector sums[chains];
    for (std::size_t k = 0; k < chains; ++k) sums[k] = hn::Set(floats, static_cast<float>(k));
    const Vector half = hn::Set(floats, 0.5F);
    for (std::size_t round = begin; round < end; ++round) {
      for (Vector& sum : sums) sum = hn::MulAdd(sum, half, half);
    }
    [[maybe_unused]] volatile float kept = 0;
    for (const Vector& sum : sums) kept = hn::ReduceSum(floats, sum);
  };
  spread_peer_threads();
  return rounds * chains * lanes / median_time([&] { split_over_threads(rounds, multiply); }, 4'000);
}

}  // namespace

const Loops LOOPS{hwy::TargetName(HWY_TARGET), add_biases, softmax_backward, move_only,
                  multiply_adds_per_microsecond};

}  // namespace cannpp::bench
HWY_AFTER_NAMESPACE();
