#pragma once

// Each operator in plain float64 on the host, with its error bound. For tests: it is slow, and needs no
// backend.

#include <cannpp/core/error.hpp>
#include <cannpp/core/masked_rows.hpp>
#include <cannpp/core/shape.hpp>
#include <cannpp/reference/expected.hpp>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <limits>
#include <optional>
#include <span>
#include <vector>

namespace cannpp::inline CANNPP_ABI::reference {

/// u·v or u·conj(v), both broadcast to `shape`. For planes, see `interleave`.
inline Expected<std::complex<double>> complex_mul(const ComplexTensor& u, const ComplexTensor& v,
                                                  const Shape& shape, bool conjugate_v = false) {
  u.require_broadcast_to(shape);
  v.require_broadcast_to(shape);
  const std::size_t count = Layout{shape}.size();
  Expected<std::complex<double>> w;
  w.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    const std::complex<double> a = u.at(index, shape);
    const std::complex<double> b = conjugate_v ? std::conj(v.at(index, shape)) : v.at(index, shape);
    w.values.emplace_back(a.real() * b.real() - a.imag() * b.imag(),
                          a.real() * b.imag() + a.imag() * b.real());
    w.bounds.push_back(3e-7 * std::sqrt(std::norm(a) * std::norm(b)) + 3e-45);
  }
  return w;
}

struct ComplexGradients {
  Expected<std::complex<double>> gu;
  Expected<std::complex<double>> gv;
};

inline ComplexGradients complex_mul_grad(const ComplexTensor& gw, const ComplexTensor& u,
                                         const ComplexTensor& v) {
  if (u.shape != gw.shape || v.shape != gw.shape) {
    refuse("gw, u and v have shapes {}, {} and {}", gw.shape, u.shape, v.shape);
  }
  return {complex_mul(gw, v, gw.shape, true), complex_mul(gw, u, gw.shape, true)};
}

/// Like the operator, it rounds each sum of (x + bias1) + bias2 to fp32.
inline Expected<double> fused_bias_softmax(const Tensor& x, const std::optional<Tensor>& bias1 = std::nullopt,
                                           const std::optional<Tensor>& bias2 = std::nullopt,
                                           MaskedRows masked_rows = MaskedRows::nan) {
  Expected<double> y{x.values, {}};
  y.reserve(x.values.size());
  for (const std::optional<Tensor>* bias : {&bias1, &bias2}) {
    if (!*bias) continue;
    (*bias)->require_broadcast_to(x.shape);
    for (std::size_t index = 0; index < y.values.size(); ++index) {
      y.values[index] = static_cast<float>(y.values[index]) + static_cast<float>((*bias)->at(index, x.shape));
    }
  }

  const auto width = static_cast<std::size_t>(x.shape.from_back(0));
  const auto masked = [](double logit) { return logit == -std::numeric_limits<double>::infinity(); };
  for (std::size_t start = 0; start < y.values.size(); start += width) {
    const std::span row{y.values.data() + start, width};
    if (masked_rows == MaskedRows::zero && std::ranges::all_of(row, masked)) {
      std::ranges::fill(row, 0.0);
      continue;
    }
    const double max = *std::ranges::max_element(row);
    double sum = 0;
    for (double& value : row) {
      value = std::exp(value - max);
      sum += value;
    }
    for (double& value : row) value /= sum;
  }
  for (const double value : y.values) y.bounds.push_back(1e-5 * value + 1e-30);
  return y;
}

/// The bound holds for D up to 256, and for rows of `probs` that sum to at most 1.
inline Expected<double> fused_softmax_grad(const Tensor& probs, const Tensor& grad_output,
                                           const Tensor& values) {
  const auto keys = static_cast<std::size_t>(probs.shape.from_back(0));
  const auto queries = static_cast<std::size_t>(probs.shape.from_back(1));
  const auto depth = static_cast<std::size_t>(values.shape.from_back(0));
  if (probs.values.empty()) return {};
  const std::size_t rows = probs.values.size() / keys;
  if (grad_output.values.size() != rows * depth || values.values.size() != rows / queries * keys * depth) {
    refuse("probs, grad_output and values have shapes {}, {} and {}", probs.shape, grad_output.shape,
           values.shape);
  }

  Expected<double> out;
  out.reserve(probs.values.size());
  std::vector<double> g(keys);
  for (std::size_t row = 0; row < rows; ++row) {
    const std::span p{probs.values.data() + row * keys, keys};
    double mean = 0;
    double largest_terms = 0;
    for (std::size_t key = 0; key < keys; ++key) {
      double terms = 0;
      g[key] = 0;
      for (std::size_t d = 0; d < depth; ++d) {
        const double term =
            grad_output.values[row * depth + d] * values.values[(row / queries * keys + key) * depth + d];
        g[key] += term;
        terms += std::abs(term);
      }
      mean += p[key] * g[key];
      largest_terms = std::max(largest_terms, terms);
    }
    for (std::size_t key = 0; key < keys; ++key) {
      out.values.push_back(p[key] * (g[key] - mean));
      out.bounds.push_back(1e-5 * std::abs(p[key]) * largest_terms + 1e-30);
    }
  }
  return out;
}

}  // namespace cannpp::inline CANNPP_ABI::reference
