#pragma once

// What the tests of graphs share.

#include "conformance/suite.hpp"

#include BACKEND_HEADER(graph)

#include <cstddef>
#include <functional>
#include <initializer_list>

namespace cannpp::test::graph {

inline constexpr std::size_t count = 16;

/// Work whose result tells which calls have run, and how often: it multiplies by small primes.
template <Backend B>
struct Bench : Rig<B> {
  using Buffer = DeviceBuffer<float, B>;
  using Factor = TensorView<const float, B>;

  Buffer number(float value) const { return this->filled(count, value); }

  void multiply(const Stream<B>& on, Buffer& product, const Factor& factor) {
    run<ComplexMul<float>>(on, {product, zeros, factor, zeros, product, imaginary(product)});
  }

  void multiply(Buffer& product, const Factor& factor) { multiply(this->stream, product, factor); }
  Buffer& imaginary(const Buffer& product) { return &product == &y ? y_imaginary : x_imaginary; }

  Graph<B> captured(const std::function<void()>& work) const {
    Capture capture{this->stream};
    work();
    return capture.end();
  }

  /// Whether the stream runs work, and can be captured again.
  bool usable(const Stream<B>& on) {
    on.fill(y, 1);
    Capture capture{on};
    multiply(on, y, two);
    capture.end().replay(on);
    on.synchronize();
    return this->holds_only(y, 2);
  }

  Buffer zeros = number(0), two = number(2), three = number(3), five = number(5);
  Buffer x = number(1), y = number(1), x_imaginary = number(0), y_imaginary = number(0);
};

struct Refusal {
  const char* text;
  std::function<void()> call;
};

inline void check_refused(std::initializer_list<Refusal> refusals) {
  for (const auto& [text, call] : refusals) CHECK_THAT(message_of(call), ContainsSubstring(text));
}

}  // namespace cannpp::test::graph
