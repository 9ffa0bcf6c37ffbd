// PyTorch's operators, called from C++ without autograd.

#include "peers.hpp"

#include <ATen/core/Tensor.h>
#include <ATen/ops/_softmax.h>
#include <ATen/ops/_softmax_backward_data.h>
#include <ATen/ops/add.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/mul.h>

namespace cannpp::bench {
namespace {

at::Tensor wrap(const Tensor& tensor, at::ScalarType type) {
  return at::from_blob(tensor.data, tensor.extents(), type);
}

at::Tensor wrap(const Tensor& tensor, Type type = Type::fp32) {
  return wrap(tensor, std::array{at::kFloat, at::kHalf, at::kBFloat16}[static_cast<std::size_t>(type)]);
}

void gradient(const at::Tensor& probs, const at::Tensor& grad_output, const at::Tensor& values_transposed,
              at::Tensor& out) {
  at::matmul_out(out, grad_output, values_transposed);
  at::_softmax_backward_data_out(out, out, probs, 2, out.scalar_type());
}

/// w = u·v on planes, or u·conj(v) if `sign` is −1.
std::function<void()> planar_product(const ComplexTensor& u, const ComplexTensor& v, const ComplexTensor& w,
                                     int sign) {
  return [ur = wrap(u.re), ui = wrap(u.im), vr = wrap(v.re), vi = wrap(v.im), wr = wrap(w.re),
          wi = wrap(w.im), sign]() mutable {
    at::mul_out(wr, ur, vr).addcmul_(ui, vi, -sign);
    at::mul_out(wi, ui, vr).addcmul_(ur, vi, sign);
  };
}

}  // namespace

void add_aten(const Softmax& problem, Contenders& contenders) {
  std::vector<at::Tensor> biases;
  biases.reserve(problem.biases.size());
  for (const Tensor& bias : problem.biases) biases.push_back(wrap(bias, problem.type));
  contenders.push_back(
      {"ATen", [x = wrap(problem.x, problem.type), biases, y = wrap(problem.y, problem.type)]() mutable {
         if (!biases.empty()) at::add_out(y, x, biases[0]);
         if (biases.size() > 1) y.add_(biases[1]);
         at::_softmax_out(y, biases.empty() ? x : y, -1, false);
       }});
}

void add_aten(const Gradient& problem, Contenders& contenders) {
  std::array given{wrap(problem.probs, problem.type), wrap(problem.grad_output, problem.type),
                   wrap(problem.values, problem.type).transpose(1, 2), wrap(problem.out, problem.type)};
  contenders.push_back({"ATen", [given]() mutable { gradient(given[0], given[1], given[2], given[3]); }});
  if (problem.type == Type::fp32) return;

  std::array wide = given;
  for (at::Tensor& tensor : wide) tensor = tensor.to(at::kFloat);
  contenders.push_back({"ATen via fp32", [given, wide]() mutable {
                          for (std::size_t k = 0; k < 3; ++k) wide[k].copy_(given[k]);
                          gradient(wide[0], wide[1], wide[2], wide[3]);
                          given[3].copy_(wide[3]);
                        }});
}

void add_aten(const Product& problem, Contenders& contenders) {
  contenders.push_back(
      {"ATen", [u = wrap(problem.u.interleaved, at::kComplexFloat),
                v = wrap(problem.v.interleaved, at::kComplexFloat),
                w = wrap(problem.w.interleaved, at::kComplexFloat)]() mutable { at::mul_out(w, u, v); }});
  // In place, the planes would need a temporary and so be slower still.
  if (problem.w.re.data == problem.u.re.data) return;
  contenders.push_back({"ATen on planes", planar_product(problem.u, problem.v, problem.w, 1), true});
}

void add_aten(const ProductGradient& problem, Contenders& contenders) {
  const auto both = [gu = planar_product(problem.gw, problem.v, problem.gu, -1),
                     gv = planar_product(problem.gw, problem.u, problem.gv, -1)] {
    gu();
    gv();
  };
  contenders.push_back({"ATen on planes", both, true});
}

}  // namespace cannpp::bench
