// Uses the pool correctly, and then makes the mistake that its argument names. AddressSanitizer must report
// that mistake, and nothing before it.

#include <cannpp/cpu/kernel.hpp>

#include <cstdio>
#include <functional>
#include <future>
#include <map>
#include <optional>
#include <span>
#include <string_view>

using namespace cannpp;

namespace {

using Floats = DeviceBuffer<float, Cpu>;

void touch(float* element) { *static_cast<volatile float*>(element) = 1; }

/// Takes the stream's pooled workspace as an operator does, and queues work that fills it.
void fill_workspace(const Stream<Cpu>& stream, std::size_t bytes) {
  const CallSite site{"fill_workspace", {}};
  detail::submit<Cpu>(*detail::Internals::of(stream), {WorkKind::op, site}, [&](Scratch& scratch) {
    const std::byte value{1};
    Cpu::fill(stream.native(), {scratch.reserve(bytes), bytes, MemorySpace::device, 0}, {&value, 1}, scratch);
  });
}

/// Returns a pointer into a block that was parked while work used it.
float* use_correctly(const Device<Cpu>& device, const Stream<Cpu>& stream) {
  for (const std::size_t count : {3U, 64U, 1U, 61U}) {  // All get the same block.
    Floats buffer{device, count};
    touch(buffer.data() + count - 1);
  }
  device.trim_memory();

  std::promise<void> gate;
  stream.launch_host([opened = gate.get_future()] { opened.wait(); });
  std::optional<Floats> parked{std::in_place, device, 1000};
  float* const pointer = parked->data();
  stream.fill(*parked, 1);
  parked.reset();
  for (const std::size_t bytes : {600U, 700U, 520U}) fill_workspace(stream, bytes);  // One size class.
  gate.set_value();
  stream.synchronize();
  return pointer;
}

}  // namespace

int main(int count, char** arguments) {
  const Device<Cpu> device{0};
  const Stream stream{device};
  float* const once_parked = use_correctly(device, stream);
  if (count < 2) return 0;

  const std::map<std::string_view, std::function<void()>> mistakes{
      {"overrun", [&] { touch(Floats{device, 3}.data() + 3); }},
      {"overrun_of_reused_block", [&] { touch(Floats{device, 999}.data() + 999); }},
      {"pinned_overrun", [&] { touch(HostBuffer<float, Cpu>{device, 10}.data() + 10); }},
      {"kernel_overrun",
       [&] {
         const auto overrun = [](cpu::Block, std::span<float> y) { touch(y.data() + y.size()); };
         cpu::launch(stream, "overrun", 1, overrun, writing("y", Floats{device, 10}));
         stream.synchronize();
       }},
      {"stale_pointer",
       [&] {
         float* const stale = Floats{device, 10}.data();
         touch(stale);
       }},
      {"stale_after_reuse",
       [&] {
         float* const stale = Floats{device, 10}.data();
         const Floats successor{device, 10};
         touch(stale);
       }},
      {"stale_after_work", [&] { touch(once_parked); }},
  };
  std::fputs("making the mistake\n", stderr);
  mistakes.at(arguments[1])();
}
