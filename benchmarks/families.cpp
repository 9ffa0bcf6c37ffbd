// Times each optional family of calls on Cpu.

#include <cstdlib>
#include <exception>

#include "families/checker.hpp"
#include "families/graph.hpp"
#include "families/interop.hpp"
#include "families/kernel.hpp"
#include "families/observe.hpp"
#include "families/per_device.hpp"
#include "families/sharing.hpp"
#include "families/streams.hpp"

int main() try {
  using namespace cannpp::bench;
  ::setenv("CANNPP_CPU_DEVICES", "2", 1);
  const cannpp::Device<cannpp::Cpu> device{0};
  time_streams(device);
  time_graph(device);
  time_sharing(device);
  time_kernel(device);
  time_per_device(device);
  time_observe(device);
  time_checker(device);
  time_interop(device);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
