#pragma once

// Operator calls from host data to host data, each with its comparison against the reference. There is no
// Catch2 here, so that a cross-compiled program can use them too.

#include "tensors.hpp"

#include <cannpp/front_end.hpp>
#include <cannpp/reference.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace cannpp::test {

/// What is wrong, or an empty string.
using Verdict = std::string;

template <Real T>
struct SoftmaxCase {
  HostTensor<T> x;
  std::optional<HostTensor<T>> bias1 = std::nullopt;
  std::optional<HostTensor<T>> bias2 = std::nullopt;
  MaskedRows masked_rows = MaskedRows::nan;
  bool in_place = false;
  std::array<Placement, 4> placements{};

  template <Backend B>
  std::vector<T> compute(const Stream<B>& stream) const {
    const auto place = [&](const std::optional<HostTensor<T>>& bias, Placement placement) {
      return bias ? std::optional{Guarded<T, B>{stream, *bias, placement}.view()} : std::nullopt;
    };
    Guarded<T, B> input{stream, x, placements[0]};
    Guarded<T, B> separate{stream, x.shape, placements[3]};
    Guarded<T, B>& output = in_place ? input : separate;
    run<FusedBiasSoftmax<T>>(stream, {input.view(), place(bias1, placements[1]), place(bias2, placements[2]),
                                      output.view(), masked_rows});
    return output.download();
  }

  [[nodiscard]] Verdict judge(const std::vector<T>& y) const {
    const auto widened = [](const std::optional<HostTensor<T>>& bias) -> std::optional<reference::Tensor> {
      if (!bias) return std::nullopt;
      return reference::Tensor{bias->values, bias->shape};
    };
    const auto wrong =
        reference::fused_bias_softmax(x, widened(bias1), widened(bias2), masked_rows).mismatch(y);
    return wrong ? fmt::format("softmax of {}: {}", x.shape, *wrong) : "";
  }
};

template <Real T>
struct GradientCase {
  HostTensor<T> probs, grad_output, values;
  bool in_place = false;
  std::array<Placement, 4> placements{};

  template <Backend B>
  std::vector<T> compute(const Stream<B>& stream) const {
    Guarded<T, B> input{stream, probs, placements[0]};
    Guarded<T, B> separate{stream, probs.shape, placements[3]};
    Guarded<T, B>& output = in_place ? input : separate;
    run<FusedSoftmaxGrad<T>>(stream, {input.view(), Guarded<T, B>{stream, grad_output, placements[1]}.view(),
                                      Guarded<T, B>{stream, values, placements[2]}.view(), output.view()});
    return output.download();
  }

  [[nodiscard]] Verdict judge(const std::vector<T>& out) const {
    const auto wrong = reference::fused_softmax_grad(probs, grad_output, values).mismatch(out);
    return wrong ? fmt::format("gradient of {} with values {}: {}", probs.shape, values.shape, *wrong) : "";
  }
};

/// A complex tensor on the device as two planes.
template <Backend B>
struct Planes {
  Planes(const Stream<B>& stream, const HostTensor<Complex>& z, Placement placement)
      : re{stream, plane(z, false), placement}, im{stream, plane(z, true), moved(placement)} {}

  Planes(const Stream<B>& stream, const Shape& shape, Placement placement)
      : re{stream, shape, placement}, im{stream, shape, moved(placement)} {}

  /// The two planes share neither their alignment nor the order of their axes.
  static Placement moved(Placement placement) {
    return {placement.offset * 3, placement.padding, placement.shuffle * 3};
  }

  static HostTensor<float> plane(const HostTensor<Complex>& z, bool imaginary) {
    HostTensor<float> part{z.shape, {}};
    for (const Complex value : z.values) part.values.push_back(imaginary ? value.imag() : value.real());
    return part;
  }

  std::vector<Complex> download() {
    const auto joined = reference::interleave(re.download(), im.download());
    return {joined.begin(), joined.end()};
  }

  Guarded<float, B> re, im;
};

struct ProductCase {
  HostTensor<Complex> u, v;
  Shape shape;
  bool planar = false;
  bool conjugate_v = false;
  bool over_u = false;
  std::array<Placement, 3> placements{};

  template <Backend B>
  std::vector<Complex> compute(const Stream<B>& stream) const {
    if (planar) {
      Planes<B> a{stream, u, placements[0]};
      Planes<B> b{stream, v, placements[1]};
      Planes<B> separate{stream, shape, placements[2]};
      Planes<B>& w = over_u ? a : separate;
      run<ComplexMul<float>>(stream, {a.re.view(), a.im.view(), b.re.view(), b.im.view(), w.re.view(),
                                      w.im.view(), conjugate_v});
      return w.download();
    }
    Guarded<Complex, B> a{stream, u, placements[0]};
    Guarded<Complex, B> b{stream, v, placements[1]};
    Guarded<Complex, B> separate{stream, shape, placements[2]};
    Guarded<Complex, B>& w = over_u ? a : separate;
    run<ComplexMul<Complex>>(stream, {a.view(), b.view(), w.view(), conjugate_v});
    return w.download();
  }

  [[nodiscard]] Verdict judge(const std::vector<Complex>& w) const {
    const auto wrong = reference::complex_mul(u, v, shape, conjugate_v).mismatch(w);
    return wrong ? fmt::format("product of {} and {}: {}", u.shape, v.shape, *wrong) : "";
  }
};

struct ProductGradientCase {
  HostTensor<Complex> gw, u, v;
  bool in_place = false;  ///< gu over v and gv over u, so each output overwrites what the other one needs.
  std::array<Placement, 5> placements{};

  /// gu, then gv.
  template <Backend B>
  std::vector<Complex> compute(const Stream<B>& stream) const {
    Planes<B> g{stream, gw, placements[0]};
    Planes<B> a{stream, u, placements[1]};
    Planes<B> b{stream, v, placements[2]};
    Planes<B> separate_gu{stream, gw.shape, placements[3]};
    Planes<B> separate_gv{stream, gw.shape, placements[4]};
    Planes<B>& gu = in_place ? b : separate_gu;
    Planes<B>& gv = in_place ? a : separate_gv;
    run<ComplexMulGrad<float>>(stream, {g.re.view(), g.im.view(), a.re.view(), a.im.view(), b.re.view(),
                                        b.im.view(), gu.re.view(), gu.im.view(), gv.re.view(), gv.im.view()});
    std::vector<Complex> both = gu.download();
    std::ranges::copy(gv.download(), std::back_inserter(both));
    return both;
  }

  [[nodiscard]] Verdict judge(const std::vector<Complex>& both) const {
    const auto expected = reference::complex_mul_grad(gw, u, v);
    auto wrong = expected.gu.mismatch(std::span{both}.first(both.size() / 2));
    if (!wrong) wrong = expected.gv.mismatch(std::span{both}.last(both.size() / 2));
    return wrong ? fmt::format("product's gradient of {}: {}", gw.shape, *wrong) : "";
  }
};

template <Backend B>
Verdict verdict(const Stream<B>& stream, const auto& test_case) {
  return test_case.judge(test_case.compute(stream));
}

}  // namespace cannpp::test
