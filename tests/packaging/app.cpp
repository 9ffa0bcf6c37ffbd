// A user's program. It is built for the backend BACKEND, whose header is BACKEND_HEADER.

#ifdef BACKEND
#include BACKEND_HEADER
#else
#include <cannpp/cpu.hpp>
#define BACKEND Cpu
#endif
#include <cannpp/dlpack.hpp>

#include <complex>
#include <vector>

int main() {
  using namespace cannpp;
  using Complex = std::complex<float>;
  if (Device<BACKEND>::count() == 0) {
    fmt::print("no device\n");
    return 0;
  }
  const Device<BACKEND> device{0};
  const Stream stream{device};
  std::vector<Complex> host(1000, {1, 2});
  DeviceBuffer<Complex, BACKEND> z{device, host.size()};
  stream.copy(host, z);
  run<ComplexMul<Complex>>(stream, {.u = z, .v = z, .w = z});
  stream.copy(z, host);
  fmt::print("{}{:+}i in DLPack {}\n", host.back().real(), host.back().imag(), DLPACK_MAJOR_VERSION);
}
