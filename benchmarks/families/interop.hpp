#pragma once

#include "../table.hpp"

#include <cannpp/cpu/pinning.hpp>
#include <cannpp/dlpack.hpp>

#include <complex>
#include <vector>

namespace cannpp::bench {

inline void time_interop(const Device<Cpu>& device) {
  using Complex = std::complex<float>;
  const Stream stream{device};
  DeviceBuffer<Complex, Cpu> buffer{device, 256 * 520};
  stream.fill(buffer, 1);
  const auto dense = buffer.view({256, 513});
  const auto padded = buffer.view({256, 520}).slice(1, 0, 513);
  const auto square = [&](const TensorView<Complex, Cpu>& z) {
    run<ComplexMul<Complex>>(stream, {.u = z, .v = z, .w = z});
    stream.synchronize();
  };
  std::vector<float> host(1024);

  heading("Interop", "µs");
  const void* volatile seen = nullptr;
  row("`slice` and `reshape`",
      microseconds([&] { seen = padded.slice(0, 8, 64).reshape({8, 8, 513}).data(); }));
  row("To DLPack and back",
      microseconds([&] { seen = from_dlpack(device, to_dlpack(padded, stream).release()).native(); }));
  row("A `PinScope`", microseconds([&] { const PinScope pinned{device, host}; }));
  row("`ComplexMul` on [256,513]", microseconds([&] { square(dense); }));
  row("The same in rows of 520", microseconds([&] { square(padded); }));
}

}  // namespace cannpp::bench
