// The C functions through which with_numpy.py reaches the library. Each returns null, or an Error's text.

#include <cannpp/cpu.hpp>
#include <cannpp/dlpack.hpp>

#include <complex>
#include <future>
#include <optional>
#include <string>

namespace {

using namespace cannpp;
using Complex = std::complex<float>;

const Device<Cpu> device{0};
const Stream stream{device};
std::optional<std::promise<void>> gate;

const char* attempt(const auto& body) {
  static std::string message;
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return (message = error.what()).c_str();
  }
}

AnyView<Cpu> take(void* tensor, bool versioned) {
  if (versioned) return from_dlpack(device, static_cast<DLManagedTensorVersioned*>(tensor));
  return from_dlpack(device, static_cast<DLManagedTensor*>(tensor));
}

void* give(const AnyView<Cpu>& view, bool versioned) {
  if (versioned) return to_dlpack(view, stream).release();
  return to_dlpack<DLManagedTensor>(view, stream).release();
}

}  // namespace

extern "C" {

const char* echo(bool versioned, void* tensor, void** result) {
  return attempt([&] { *result = give(take(tensor, versioned), versioned); });
}

/// In place, and asynchronous.
const char* queue_square(bool versioned, void* tensor) {
  return attempt([&] {
    const auto z = take(tensor, versioned).as<Complex>();
    run<ComplexMul<Complex>>(stream, {.u = z, .v = z, .w = z});
  });
}

/// Into memory from the pool.
const char* square(bool versioned, void* tensor, void** result) {
  return attempt([&] {
    const auto z = take(tensor, versioned).as<const Complex>();
    const auto w = DeviceBuffer<Complex, Cpu>{device, z.size()}.view(z.shape());
    run<ComplexMul<Complex>>(stream, {.u = z, .v = z, .w = w});
    *result = give(w, versioned);
  });
}

void close_gate() {
  stream.launch_host([opened = gate.emplace().get_future()] { opened.wait(); });
}

void open_gate_and_wait() {
  gate->set_value();
  stream.synchronize();
}

std::size_t bytes_in_use() { return device.memory_stats().bytes_in_use; }
}
