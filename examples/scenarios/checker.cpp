// Forgets the wait between two streams, shows the Checker's report, and then does as it says.

#include "example.hpp"

#include <cannpp/checker.hpp>

#include <complex>
#include <vector>

using namespace cannpp;
using Complex = std::complex<float>;

int main() {
  Device<B> device{0};
  Checker checker{device};
  Stream upload{device};
  Stream compute{device};

  DeviceBuffer<Complex, B> z{device, 1024};
  DeviceBuffer<Complex, B> square{device, 1024};
  upload.fill(z, {1, 2});

  bool refused = false;
  try {
    run<ComplexMul<Complex>>(compute, {.u = z, .v = z, .w = square});
  } catch (const Hazard& hazard) {
    fmt::print("{}\n\n", hazard.what());
    refused = hazard.kind() == Hazard::Kind::race;
  }
  expect(refused, "the race is refused, however soon the fill ends");

  Event filled{device};
  upload.record(filled);
  compute.wait(filled);
  run<ComplexMul<Complex>>(compute, {.u = z, .v = z, .w = square});

  std::vector<Complex> result(square.size());
  compute.copy(square, result);
  expect(result == std::vector(square.size(), Complex{-3, 4}), "with the wait, the square is right");

  int logged = 0;
  Checker lenient{device, [&](const Hazard& hazard) {
                    fmt::print("\n{}\n\n", hazard.what());
                    ++logged;
                  }};
  DeviceBuffer<Complex, B> fresh{device, 1024};
  compute.fill(fresh.view({1000}), {});
  compute.copy(fresh, result);
  expect(logged == 1, "a handler hears of the 24 elements that nothing wrote, and the copy goes ahead");
}
