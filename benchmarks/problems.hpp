#pragma once

// The work that every contender is given, as plain pointers into the same memory.

#include <cannpp/core/element.hpp>
#include <cannpp/core/layout.hpp>
#include <cannpp/core/shape.hpp>

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace cannpp::bench {

enum class Type { fp32, fp16, bf16 };

/// Calls `visit` with a value of that type.
decltype(auto) with_type(Type type, const auto& visit) {
  if (type == Type::fp16) return visit(float16{});
  if (type == Type::bf16) return visit(bfloat16{});
  return visit(float{});
}

/// Row-major.
struct Tensor {
  void* data;
  Shape shape;

  [[nodiscard]] std::size_t size() const { return Layout{shape}.size(); }
  [[nodiscard]] std::vector<std::int64_t> extents() const { return {shape.begin(), shape.end()}; }
};

struct Softmax {
  Type type;
  Tensor x;
  std::vector<Tensor> biases;
  Tensor y;
};

/// Of rank 3: heads, rows and columns.
struct Gradient {
  Type type;
  Tensor probs, grad_output, values, out;
};

/// The same complex numbers in both layouts, so that each contender can take the one that suits it.
struct ComplexTensor {
  Tensor interleaved, re, im;
};

struct Product {
  ComplexTensor u, v, w;
};

struct ProductGradient {
  ComplexTensor gw, u, v, gu, gv;
};

/// The largest tensors of a problem, all of one size. An output that is also an input has the same index.
struct Traffic {
  std::vector<std::span<std::byte>> inputs, outputs;
};

/// One way to solve a problem. Whatever it can prepare is prepared before `run`, which returns when done.
struct Contender {
  std::string name;
  std::function<void()> run;
  bool planar = false;  ///< Which layout of a complex output it writes.
};

using Contenders = std::vector<Contender>;

}  // namespace cannpp::bench
