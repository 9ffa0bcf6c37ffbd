#include <cannpp/cpu.hpp>

#include "soak.hpp"

#include <cstdlib>

/// Cpu has no native call that could fail, and its handles are heap objects, which LeakSanitizer follows.
template <>
struct cannpp::soak::Native<cannpp::Cpu> {
  static cpu::Queue* create_stream(const Device<Cpu>& device) { return device.native()->create_stream(); }

  static void destroy_stream(const Device<Cpu>& device, cpu::Queue* stream) {
    device.native()->destroy_stream(stream);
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
