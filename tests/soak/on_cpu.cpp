#include <cannpp/cpu.hpp>
#include <cannpp/cpu/graph.hpp>
#include <cannpp/cpu/kernel.hpp>

#include "soak.hpp"

#include <cstddef>
#include <cstdlib>
#include <span>

/// Cpu has no native call that could fail, and its handles are heap objects, which LeakSanitizer follows.
template <>
struct cannpp::soak::Native<cannpp::Cpu> {
  static cpu::Queue* create_stream(const Device<Cpu>& device) { return device.native()->create_stream(); }

  static void destroy_stream(const Device<Cpu>& device, cpu::Queue* stream) {
    device.native()->destroy_stream(stream);
  }

  static void copy_by_own_code(const Stream<Cpu>& stream, const TensorView<Value, Cpu>& from,
                               const TensorView<Value, Cpu>& to) {
    const auto kernel = [](cpu::Block block, std::span<const Value> in, std::span<Value> out) {
      const auto [begin, end] = block.range(out.size());
      for (std::size_t index = begin; index < end; ++index) out[index] = in[index];
    };
    cpu::launch(stream, "copy", 3, kernel, reading("from", from), writing("to", to));
  }

  static void sabotage(Random& /*unused*/) {}
  static void stop_sabotage() {}
  static int native_handles() { return 0; }
};

int main(int count, char** arguments) {
  ::setenv("CANNPP_CPU_DEVICES", "2", 1);
  ::setenv("CANNPP_CPU_THREADS", "4", 0);
  return cannpp::soak::run<cannpp::Cpu>({arguments, arguments + count});
}
