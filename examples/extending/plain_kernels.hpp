#pragma once

// The library's four operators on the Plain backend, computed by their float64 references: slow and right,
// which is where a new backend can start.

#include "plain_backend.hpp"

#include <cannpp/reference.hpp>

#include <complex>
#include <cstddef>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace plain {

namespace reference = cannpp::reference;

/// What queued work keeps of a view. The library keeps the memory alive.
template <class T>
class Elements {
 public:
  explicit Elements(const cannpp::TensorView<T, Plain>& view) : data_{view.data()}, layout_{view.layout()} {}

  [[nodiscard]] const cannpp::Shape& shape() const { return layout_.shape(); }

  template <class Wide = double>
  [[nodiscard]] reference::Array<Wide> read() const {
    std::vector<std::remove_const_t<T>> dense(layout_.size());
    for (std::size_t index = 0; index < dense.size(); ++index) dense[index] = at(index);
    return {dense, shape()};
  }

  template <class Wide, class Narrow>
  void write(const reference::Expected<Wide>& result, Narrow narrow) const {
    for (std::size_t index = 0; index < result.values.size(); ++index) {
      at(index) = static_cast<T>(narrow(result.values[index]));
    }
  }

 private:
  /// By row-major position.
  [[nodiscard]] T& at(std::size_t index) const {
    if (layout_.contiguous()) return data_[index];
    std::size_t offset = 0;
    for (std::size_t axis = 0; axis < shape().size(); ++axis) {
      const auto extent = static_cast<std::size_t>(shape().from_back(axis));
      offset += index % extent * static_cast<std::size_t>(layout_.strides().from_back(axis));
      index /= extent;
    }
    return data_[offset];
  }

  T* data_;
  cannpp::Layout layout_;
};

inline float to_float(double value) { return static_cast<float>(value); }

template <class T>
struct Planes {
  Planes(const cannpp::TensorView<T, Plain>& real_part, const cannpp::TensorView<T, Plain>& imaginary_part)
      : real{real_part}, imaginary{imaginary_part} {}

  [[nodiscard]] reference::ComplexTensor read() const {
    return {reference::interleave(real.read().values, imaginary.read().values), real.shape()};
  }

  void write(const reference::Expected<std::complex<double>>& result) const {
    real.write(result, [](std::complex<double> value) { return value.real(); });
    imaginary.write(result, [](std::complex<double> value) { return value.imag(); });
  }

  Elements<T> real, imaginary;
};

// One task for each operator. Each reads all its inputs before it writes, so an output may be an input.

template <class T>
std::function<void()> task(cannpp::FusedBiasSoftmax<T> /*op*/,
                           const cannpp::ArgsOf<cannpp::FusedBiasSoftmax<T>, Plain>& args) {
  using Bias = std::optional<Elements<const T>>;
  return [x = Elements{args.x}, bias1 = Bias{args.bias1}, bias2 = Bias{args.bias2}, y = Elements{args.y},
          masked_rows = args.masked_rows] {
    const auto read = [](const Bias& bias) { return bias ? std::optional{bias->read()} : std::nullopt; };
    y.write(reference::fused_bias_softmax(x.read(), read(bias1), read(bias2), masked_rows), to_float);
  };
}

template <class T>
std::function<void()> task(cannpp::FusedSoftmaxGrad<T> /*op*/,
                           const cannpp::ArgsOf<cannpp::FusedSoftmaxGrad<T>, Plain>& args) {
  return [probs = Elements{args.probs}, grad_output = Elements{args.grad_output},
          values = Elements{args.values}, out = Elements{args.out}] {
    out.write(reference::fused_softmax_grad(probs.read(), grad_output.read(), values.read()), to_float);
  };
}

using Interleaved = cannpp::ComplexMul<std::complex<float>>;

inline std::function<void()> task(Interleaved /*op*/, const cannpp::ArgsOf<Interleaved, Plain>& args) {
  return [u = Elements{args.u}, v = Elements{args.v}, w = Elements{args.w}, conjugate = args.conjugate_v] {
    using Wide = std::complex<double>;
    w.write(reference::complex_mul(u.read<Wide>(), v.read<Wide>(), w.shape(), conjugate), std::identity{});
  };
}

inline std::function<void()> task(cannpp::ComplexMul<float> /*op*/,
                                  const cannpp::ArgsOf<cannpp::ComplexMul<float>, Plain>& args) {
  return [u = Planes{args.ur, args.ui}, v = Planes{args.vr, args.vi}, w = Planes{args.wr, args.wi},
          conjugate = args.conjugate_v] {
    w.write(reference::complex_mul(u.read(), v.read(), w.real.shape(), conjugate));
  };
}

inline std::function<void()> task(cannpp::ComplexMulGrad<float> /*op*/,
                                  const cannpp::ArgsOf<cannpp::ComplexMulGrad<float>, Plain>& args) {
  return [gw = Planes{args.gwr, args.gwi}, u = Planes{args.ur, args.ui}, v = Planes{args.vr, args.vi},
          gu = Planes{args.gur, args.gui}, gv = Planes{args.gvr, args.gvi}] {
    const reference::ComplexGradients gradients = reference::complex_mul_grad(gw.read(), u.read(), v.read());
    gu.write(gradients.gu);
    gv.write(gradients.gv);
  };
}

template <class Op>
concept HasTask = requires(const cannpp::ArgsOf<Op, Plain>& args) { plain::task(Op{}, args); };

}  // namespace plain

template <plain::HasTask Op>
class cannpp::Kernel<Op, plain::Plain> {
 public:
  Kernel(const PlanContext<plain::Plain>& /*context*/, const ArgsOf<Op, plain::Plain>& args)
      : task_{plain::task(Op{}, args)} {}

  static std::size_t workspace_size() { return 0; }
  void launch(plain::Queue* stream, void* /*workspace*/) const { stream->post(task_); }

 private:
  std::function<void()> task_;
};
