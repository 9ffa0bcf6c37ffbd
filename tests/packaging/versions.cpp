// Compiled against two versions whose types differ in size, and linked into one program. Without MAIN it is
// the other version's half.

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/front_end.hpp>

#include <cstddef>
#include <vector>

namespace {

/// Works with this version, and returns how much memory its pool then has in use.
std::size_t work(std::size_t count) {
  using namespace cannpp;
  static const Device<Cpu> device{0};
  static DeviceBuffer<float, Cpu> buffer{device, count};
  const Stream stream{device};
  std::vector<float> host(count / 2);
  stream.fill(buffer, max_rank);
  stream.copy(buffer.view({2, count / 2}).select(0, 1), host);
  return host.back() == max_rank ? device.memory_stats().bytes_in_use : 0;
}

}  // namespace

std::size_t work_with_other_version();

#ifdef MAIN
int main() {
  const std::size_t ours = work(1024);
  fmt::print("{} {}\n", ours, work_with_other_version());
}
#else
std::size_t work_with_other_version() { return work(64); }
#endif
