#pragma once

#include <cannpp/backend/ascend/ops/packed_outputs.hpp>
#include <cannpp/backend/ascend/route.hpp>
#include <cannpp/ops/complex_mul.hpp>
#include <cannpp/ops/complex_mul_grad.hpp>

#include <aclnnop/aclnn_addcmul.h>
#include <aclnnop/aclnn_mul.h>

#include <array>
#include <complex>
#include <cstddef>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

/// aclnnMul wants an output of exactly the shape that its inputs broadcast to.
inline Tensor reaching(const Shape& shape, const Tensor& factor, const Tensor& other) {
  const bool reached = factor.shape() == shape || other.shape() == shape;
  return reached ? factor : factor.expanded(shape);
}

/// Products of complex numbers on planes, from stock operators. Any output may be any of the inputs.
template <std::size_t count>
class PlanarProducts {
 public:
  PlanarProducts(Program& program, const Planes<count>& inputs) : program_{program}, inputs_{inputs} {}

  /// w = u·v or u·conj(v), where `u` and `v` are the positions of the real planes among the inputs.
  void add(std::size_t u, std::size_t v, bool conjugate_v, const Tensor& wr, const Tensor& wi) {
    const float sign = conjugate_v ? -1.0F : 1.0F;
    add_plane(inputs_[u], inputs_[v], -sign, inputs_[u + 1], inputs_[v + 1], wr);
    add_plane(inputs_[u + 1], inputs_[v], sign, inputs_[u], inputs_[v + 1], wi);
  }

  /// Writes the outputs that had to wait until every input had been read.
  void finish() {
    for (const auto& [staging, output] : staged_) program_.add_copy(staging, output);
  }

 private:
  /// output = a·b + sign·c·d
  void add_plane(const Tensor& a, const Tensor& b, float sign, const Tensor& c, const Tensor& d,
                 const Tensor& output) {
    const bool direct = output.layout.contiguous() && !overwrites(output, inputs_);
    Tensor sum = output;
    // An executor asks for the room either way, so that its workspace still fits after a rebind.
    if (!direct || program_.repeats()) {
      const Tensor staging = program_.temporary(output.type, output.shape());
      if (!direct) sum = staged_.emplace_back(staging, output).first;
    }
    program_.add<aclnnMulGetWorkspaceSize, aclnnMul>(reaching(sum.shape(), a, b), b, sum);
    program_.add<aclnnAddcmulGetWorkspaceSize, aclnnAddcmul>(sum, c, d, Scalar{sign}, sum);
  }

  Program& program_;
  Planes<count> inputs_;
  std::vector<std::pair<Tensor, Tensor>> staged_;
};

inline void add_product(Program& program, const Planes<4>& u_and_v, bool conjugate_v, const Planes<2>& w) {
  PlanarProducts products{program, u_and_v};
  products.add(0, 2, conjugate_v, w[0], w[1]);
  products.finish();
}

template <>
struct Recipe<ComplexMul<float>> {
  using Args = ComplexMul<float>::Args<Ascend>;

  static Planes<4> inputs(const Args& args) noexcept { return {args.ur, args.ui, args.vr, args.vi}; }

  static void stock(Program& program, const Args& args) {
    add_product(program, inputs(args), args.conjugate_v, {args.wr, args.wi});
  }

  static Obstacle obstacle(const CustomContext& context, const Args& args) {
    if (args.conjugate_v) return "it cannot conjugate";
    return packed_obstacle(context, inputs(args), args.wr.shape(), std::array{-5.0F, 10.0F});  // (1+2i)(3+4i)
  }

  static void custom(Program& program, const CustomOperator& custom, const Args& args) {
    add_packed(program, custom, inputs(args), Planes<2>{args.wr, args.wi});
  }
};

template <>
struct Recipe<ComplexMul<std::complex<float>>> {
  using Args = ComplexMul<std::complex<float>>::Args<Ascend>;

  /// The real parts, or with `part` 1 the imaginary ones.
  static Tensor plane(const Tensor& tensor, std::size_t part) {
    Shape strides = tensor.layout.strides();
    for (std::size_t axis = 0; axis < strides.size(); ++axis)
      strides[axis] *= tensor.shape()[axis] > 1 ? 2 : 0;
    return {tensor.place + part * sizeof(float), element_type<float>, Layout{tensor.shape(), strides}};
  }

  static void stock(Program& program, const Args& args) {
    const Tensor u = args.u;
    const Tensor v = args.v;
    const Tensor w = args.w;
    // C++ lets a complex number start at any float; aclnn counts offsets in whole elements.
    const bool whole = (u.place.offset | v.place.offset | w.place.offset) % w.type.size == 0;
    if (whole && !args.conjugate_v) {
      return program.add<aclnnMulGetWorkspaceSize, aclnnMul>(reaching(w.shape(), u, v), v, w);
    }
    add_product(program, {plane(u, 0), plane(u, 1), plane(v, 0), plane(v, 1)}, args.conjugate_v,
                {plane(w, 0), plane(w, 1)});
  }
};

template <>
struct Recipe<ComplexMulGrad<float>> {
  using Args = ComplexMulGrad<float>::Args<Ascend>;

  static Planes<6> inputs(const Args& args) noexcept {
    return {args.gwr, args.gwi, args.ur, args.ui, args.vr, args.vi};
  }

  static void stock(Program& program, const Args& args) {
    enum : std::size_t { gw = 0, u = 2, v = 4 };
    PlanarProducts products{program, inputs(args)};
    products.add(gw, v, true, args.gur, args.gui);
    products.add(gw, u, true, args.gvr, args.gvi);
    products.finish();
  }

  static Obstacle obstacle(const CustomContext& context, const Args& args) {
    constexpr std::array trial_result{17.0F, 4.0F, 11.0F, 2.0F};  // (1+2i)(5-6i) and (1+2i)(3-4i)
    return packed_obstacle(context, inputs(args), args.gur.shape(), trial_result);
  }

  static void custom(Program& program, const CustomOperator& custom, const Args& args) {
    add_packed(program, custom, inputs(args), Planes<4>{args.gur, args.gui, args.gvr, args.gvi});
  }
};

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
