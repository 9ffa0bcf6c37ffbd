// Counts heap allocations while planned operators run again and again. There must be none.

#include <cannpp/cpu.hpp>

#include <atomic>
#include <cstdlib>
#include <new>

namespace {
std::atomic<std::size_t> allocations{0};
}  // namespace

// Only the plain forms. The aligned ones are for streams and threads, and the pool's statistics cover its
// blocks.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  void* const memory = std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc{};
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

int main() {
  using namespace cannpp;
  const Device<Cpu> device{0};
  const Stream stream{device};
  DeviceBuffer<float, Cpu> buffer{device, 1 << 20};

  stream.fill(buffer, 0);

  std::size_t found = 0;
  for (const Shape& shape : {Shape{1, 64}, Shape{512, 64}, Shape{16, 8192}, Shape{2, 1 << 19}}) {
    const auto x = buffer.view(shape);
    const auto executor = get_workspace_size<FusedBiasSoftmax<float>>(stream, {.x = x, .y = x}).executor;
    const auto call = [&] {
      executor.execute(stream);
      stream.synchronize();
    };
    for (int round = 0; round < 3; ++round) call();
    const std::size_t before = allocations + device.memory_stats().native_allocations;
    for (int round = 0; round < 100; ++round) call();
    found += allocations + device.memory_stats().native_allocations - before;
  }
  fmt::print("{} allocations in the steady state, {} in all\n", found, allocations.load());
  return found == 0 && allocations > 0 ? 0 : 1;
}
