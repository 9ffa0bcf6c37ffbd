// A program on a backend that is defined outside the library.

#include "plain_kernels.hpp"

#include <cannpp/checker.hpp>

#include <complex>
#include <vector>

using namespace cannpp;
using B = plain::Plain;

int main() {
  const Device<B> device{1};
  const Checker checker{device};  // It works on any backend.
  const Stream producer{device};
  const Stream consumer{device};
  const Event filled{device};
  DeviceBuffer<std::complex<float>, B> w{device, 3};
  {
    DeviceBuffer<std::complex<float>, B> v{device, 1};
    producer.fill(w, {1, 2});
    producer.fill(v, {3, 4});
    producer.record(filled);
    consumer.wait(filled);
    run<ComplexMul<std::complex<float>>>(consumer, {.u = w, .v = v, .w = w});
  }  // The backend has no code to keep v alive. The library does that.

  std::vector<std::complex<float>> result(w.size());
  consumer.copy(w, result);
  fmt::print("(1+2i)(3+4i) = {}{:+}i on {}\n", result[0].real(), result[0].imag(), B::name);
  return result == std::vector<std::complex<float>>(3, {-5, 10}) ? 0 : 1;
}
