#include "peers.hpp"

#include <oneapi/dnnl/dnnl.hpp>

#include <string_view>
#include <unordered_map>

namespace cannpp::bench {
namespace {

using dnnl::memory;
using Step = std::function<void()>;

const dnnl::engine& engine() {
  static const dnnl::engine cpu{dnnl::engine::kind::cpu, 0};
  return cpu;
}

dnnl::stream& stream() {
  static dnnl::stream queue{engine()};
  return queue;
}

memory::desc describe(Type type, const memory::dims& extents, memory::format_tag order) {
  const std::array types{memory::data_type::f32, memory::data_type::f16, memory::data_type::bf16};
  return {extents, types[static_cast<std::size_t>(type)], order};
}

/// A primitive with its arguments packed once, since the C++ call would pack them anew each time.
template <class Primitive>
Step prepare(const typename Primitive::primitive_desc& description,
             const std::unordered_map<int, memory>& args) {
  std::vector<dnnl_exec_arg_t> packed;
  packed.reserve(args.size());
  for (const auto& [role, tensor] : args) packed.push_back({role, tensor.get()});
  return [primitive = Primitive{description}, args, packed, queue = stream().get()] {
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive.get(), queue, static_cast<int>(packed.size()), packed.data()),
        "execute");
  };
}

/// By the hand-written loop, since oneDNN's own fp16 reorder is slow on machines without fp16 arithmetic.
Step convert(const memory& from, Type from_type, const memory& to, Type to_type) {
  const Shape shape{from.get_desc().get_dims()};
  const Softmax copy{from_type, {from.get_data_handle(), shape}, {}, {to.get_data_handle(), shape}};
  return [from, to, loop = loops().add_biases(copy, copy.y.data, to_type)] { loop(); };
}

/// Adds the steps that `plan` makes, unless oneDNN has no implementation for them on this machine.
void offer(Contenders& contenders, const char* name, const std::function<std::vector<Step>()>& plan) {
  try {
    contenders.push_back({name, [steps = plan()] {
                            for (const Step& step : steps) step();
                            stream().wait();
                          }});
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented) throw;
  }
}

dnnl::softmax_forward::primitive_desc forward(const memory::desc& from, const memory::desc& to,
                                              dnnl::prop_kind use) {
  return {engine(), use, dnnl::algorithm::softmax_accurate, from, to, from.get_ndims() - 1};
}

Step softmax(const memory& from, const memory& to) {
  return prepare<dnnl::softmax_forward>(
      forward(from.get_desc(), to.get_desc(), dnnl::prop_kind::forward_inference),
      {{DNNL_ARG_SRC, from}, {DNNL_ARG_DST, to}});
}

/// In place, which keeps one tensor fewer in the cache.
Step backward(const memory& probs, const memory& g) {
  const auto hint = forward(probs.get_desc(), probs.get_desc(), dnnl::prop_kind::forward_training);
  const dnnl::softmax_backward::primitive_desc description{
      engine(), dnnl::algorithm::softmax_accurate, g.get_desc(), g.get_desc(), probs.get_desc(), 2, hint};
  // Below AVX-512 oneDNN has only its scalar reference code for this.
  if (std::string_view{description.impl_info_str()}.starts_with("ref") &&
      g.get_desc().get_data_type() == memory::data_type::f32) {
    const Shape shape{g.get_desc().get_dims()};
    return loops().softmax_backward({probs.get_data_handle(), shape}, {g.get_data_handle(), shape});
  }
  return prepare<dnnl::softmax_backward>(
      description, {{DNNL_ARG_DST, probs}, {DNNL_ARG_DIFF_DST, g}, {DNNL_ARG_DIFF_SRC, g}});
}

std::vector<Step> gradient(const memory& probs, const memory& grad_output, const memory& values_transposed,
                           const memory& out) {
  return {prepare<dnnl::matmul>(
              {engine(), grad_output.get_desc(), values_transposed.get_desc(), out.get_desc()},
              {{DNNL_ARG_SRC, grad_output}, {DNNL_ARG_WEIGHTS, values_transposed}, {DNNL_ARG_DST, out}}),
          backward(probs, out)};
}

}  // namespace

void add_onednn(const Softmax& problem, Contenders& contenders) {
  const memory::dim width = problem.x.shape.from_back(0);
  const memory::dims extents{static_cast<memory::dim>(problem.x.size()) / width, width};
  const memory::desc rows = describe(problem.type, extents, memory::format_tag::ab);
  const memory x{rows, engine(), problem.x.data};
  const memory y{rows, engine(), problem.y.data};

  offer(contenders, "oneDNN", [&]() -> std::vector<Step> {
    if (problem.biases.empty()) return {softmax(x, y)};
    return {loops().add_biases(problem, problem.y.data, problem.type), softmax(y, y)};
  });
  if (problem.type == Type::fp32) return;
  offer(contenders, "oneDNN via fp32", [&]() -> std::vector<Step> {
    const memory wide{describe(Type::fp32, extents, memory::format_tag::ab), engine()};
    return {loops().add_biases(problem, wide.get_data_handle(), Type::fp32), softmax(wide, wide),
            convert(wide, Type::fp32, y, problem.type)};
  });
}

void add_onednn(const Gradient& problem, Contenders& contenders) {
  const auto wrap = [&](const Tensor& tensor) {
    return memory{describe(problem.type, tensor.extents(), memory::format_tag::abc), engine(), tensor.data};
  };
  const auto widened = [](const Tensor& tensor) {
    return memory{describe(Type::fp32, tensor.extents(), memory::format_tag::abc), engine()};
  };
  const auto transposed = [](const memory& values) {
    return memory{values.get_desc().permute_axes({0, 2, 1}), engine(), values.get_data_handle()};
  };
  const std::array given{wrap(problem.probs), wrap(problem.grad_output), wrap(problem.values),
                         wrap(problem.out)};

  offer(contenders, "oneDNN", [&] { return gradient(given[0], given[1], transposed(given[2]), given[3]); });
  if (problem.type == Type::fp32) return;
  offer(contenders, "oneDNN via fp32", [&] {
    const std::array wide{widened(problem.probs), widened(problem.grad_output), widened(problem.values),
                          widened(problem.out)};
    std::vector<Step> steps = gradient(wide[0], wide[1], transposed(wide[2]), wide[3]);
    for (std::size_t k = 0; k < 3; ++k)
      steps.insert(steps.begin(), convert(given[k], problem.type, wide[k], Type::fp32));
    steps.push_back(convert(wide[3], Type::fp32, given[3], problem.type));
    return steps;
  });
}

}  // namespace cannpp::bench
