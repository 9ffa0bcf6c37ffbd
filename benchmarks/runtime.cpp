// Times what surrounds the kernels: tiny calls, the pool, copies, events, and scaling over threads and sizes.

#include "arena.hpp"
#include "table.hpp"

#include <cannpp/cpu.hpp>

#ifdef CANNPP_BENCHMARK_PEERS
#include "peers/peers.hpp"
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using namespace cannpp;
using namespace cannpp::bench;
using SoftmaxOp = FusedBiasSoftmax<float>;

void single_calls(const Device<Cpu>& device) {
  heading("One call", "ns");
  const Stream stream{device};
  const Stream other{device};
  Arena arena{device, 0};
  const Softmax tiny{Type::fp32, arena.real(Type::fp32, {1, 64}), {}, arena.real(Type::fp32, {1, 64})};
  const auto x = arena.view<float>(tiny.x);
  const auto y = arena.view<float>(tiny.y);

  const auto executor = get_workspace_size<SoftmaxOp>(stream, {.x = x, .y = y}).executor;
  const auto both_phases = [&] {
    run<SoftmaxOp>(stream, {.x = x, .y = y});
    stream.synchronize();
  };
  const auto second_phase = [&] {
    executor.execute(stream);
    stream.synchronize();
  };
  Contenders calls{{"`run`, `synchronize`", both_phases}, {"`execute`, `synchronize`", second_phase}};
#ifdef CANNPP_BENCHMARK_PEERS
  set_peer_threads(1);
  add_peers(tiny, calls);
#endif
  std::vector<double> best(calls.size(), std::numeric_limits<double>::infinity());
  for (std::size_t turn = 0; turn < 20 * calls.size(); ++turn) {
    const std::size_t k = turn % calls.size();
    best[k] = std::min(best[k], median_time(calls[k].run, 10'000));
  }
  for (std::size_t k = 0; k < calls.size(); ++k) row("softmax [1,64]: " + calls[k].name, 1e3 * best[k]);

  nanosecond_row("buffer from a warm pool, and back",
                 [&] { const DeviceBuffer<float, Cpu> buffer{device, 1 << 20}; });
  nanosecond_row("new stream, and its end", [&] { const Stream fresh{device}; });
  nanosecond_row("borrowed stream, and its end",
                 [&] { std::ignore = Stream<Cpu>::borrow(device, stream.native()); });
  nanosecond_row("`copy` of 256 bytes", [&] { stream.copy(x, y); });
  const Event event{device};
  nanosecond_row("`record`, then `wait` on another stream", [&] {
    stream.record(event);
    other.wait(event);
  });

  // Jobs that are not marked tiny, so that they really go through the queues.
  const auto nothing = [](cpu::Share& share) noexcept {
    while (share.next()) {
    }
  };
  nanosecond_row("queued job on one stream, handed over to a job on another, `synchronize`", [&] {
    stream.native()->submit({}, nothing);
    stream.record(event);
    other.wait(event);
    other.native()->submit({}, nothing);
    other.synchronize();
  });
  nanosecond_row("host function, `synchronize`", [&] {
    stream.launch_host([] {});
    stream.synchronize();
  });
}

void transfers(const Device<Cpu>& device) {
  fmt::print(
      "\n| Bytes | `copy` GB/s | `memcpy` GB/s | `fill` GB/s | `memset` GB/s |\n|--:|--:|--:|--:|--:|\n");
  const Stream stream{device};
  for (const std::size_t bytes : {16UL << 10, 256UL << 10, 8UL << 20, 256UL << 20}) {
    DeviceBuffer<float, Cpu> from{device, bytes / sizeof(float)};
    DeviceBuffer<float, Cpu> to{device, from.size()};
    stream.fill(from, 1);
    const auto rate = [&](double time) { return static_cast<double>(bytes) / time / 1e3; };
    const auto fill = [&] {
      stream.fill(to, 1.5F);
      stream.synchronize();
    };
    // So that the compiler neither drops a call to the C library nor writes its own loop for it.
    auto* volatile const copy_bytes = &::memcpy;
    auto* volatile const set_bytes = &::memset;
    const auto times = best_times(
        20'000, [&] { stream.copy(from, to); }, [&] { copy_bytes(to.data(), from.data(), bytes); }, fill,
        [&] { set_bytes(to.data(), 1, bytes); });
    fmt::print("| {} | {:.0f} | {:.0f} | {:.0f} | {:.0f} |\n", bytes, rate(times[0]), rate(times[1]),
               rate(times[2]), rate(times[3]));
  }
}

/// What a worker does before it computes: a stream, buffers and plans.
void set_up(int device_id) {
  const Device<Cpu> device{device_id};
  for (int round = 0; round < 50'000; ++round) {
    const Stream stream{device};
    DeviceBuffer<float, Cpu> x{device, 4096};
    DeviceBuffer<float, Cpu> y{device, 4096};
    std::ignore = get_workspace_size<SoftmaxOp>(stream, {.x = x.view({64, 64}), .y = y.view({64, 64})});
  }
}

/// About as long, with nothing shared. It shows how much of a second core the machine really gives.
void use_the_heap(int /*device_id*/) {
  for (int round = 0; round < 3'000'000; ++round) {
    void* volatile const block = std::malloc(256);
    std::free(block);
  }
}

void thread_scaling() {
  heading("Two threads that set up and plan", "throughput over one thread's");
  const auto on_devices = [](void (*work)(int), const std::vector<int>& ids) {
    return [work, ids] {
      std::vector<std::jthread> threads;
      threads.reserve(ids.size());
      for (const int id : ids) threads.emplace_back(work, id);
    };
  };
  const auto [alone, apart, shared, heap_alone, heap_apart] =
      best_times(200'000, on_devices(set_up, {0}), on_devices(set_up, {0, 1}), on_devices(set_up, {0, 0}),
                 on_devices(use_the_heap, {0}), on_devices(use_the_heap, {0, 0}));
  row("a device each", 2 * alone / apart);
  row("one shared device", 2 * alone / shared);
  row("for comparison, `malloc` and `free` alone", 2 * heap_alone / heap_apart);
}

void size_scaling(const Device<Cpu>& device) {
  heading("Ten times the work, from 64 MiB a tensor", "time over the smaller's");
  const Stream stream{device};
  constexpr std::size_t base = std::size_t{1} << 24;
  std::array buffers{DeviceBuffer<float, Cpu>{device, 10 * base}, DeviceBuffer<float, Cpu>{device, 10 * base},
                     DeviceBuffer<float, Cpu>{device, 10 * base}};
  auto& a = buffers[0];
  auto& b = buffers[1];
  auto& c = buffers[2];
  const auto grow = [&]<class Op>(Op, std::string_view what, const auto& args_for) {
    const auto time = [&](std::size_t count) {
      return microseconds([&] {
        run<Op>(stream, args_for(count));
        stream.synchronize();
      });
    };
    for (auto& buffer : buffers) stream.fill(buffer, 0.5F);
    row(what, time(10 * base) / time(base));
  };
  grow(SoftmaxOp{}, "softmax, more rows", [&](std::size_t n) -> ArgsOf<SoftmaxOp, Cpu> {
    return {.x = a.view({n / 256, 256}), .y = b.view({n / 256, 256})};
  });
  grow(SoftmaxOp{}, "softmax, one longer row",
       [&](std::size_t n) -> ArgsOf<SoftmaxOp, Cpu> { return {.x = a.view({n}), .y = b.view({n})}; });
  grow(FusedSoftmaxGrad<float>{}, "gradient, more heads",
       [&](std::size_t n) -> ArgsOf<FusedSoftmaxGrad<float>, Cpu> {
         const std::size_t heads = n / 65536;
         return {a.view({heads, 256, 256}), c.view({heads, 256, 32}), c.view({heads, 256, 32}, n / 2),
                 b.view({heads, 256, 256})};
       });
  grow(ComplexMul<float>{}, "planar product", [&](std::size_t n) -> ArgsOf<ComplexMul<float>, Cpu> {
    const std::size_t half = n / 2;
    return {a.view({half}),       a.view({half}, half), c.view({half}),
            c.view({half}, half), b.view({half}),       b.view({half}, half)};
  });
}

}  // namespace

int main() try {
  ::setenv("CANNPP_CPU_DEVICES", "2", 1);
  const std::array devices{Device<Cpu>{0}, Device<Cpu>{1}};
  single_calls(devices[0]);
  transfers(devices[0]);
  thread_scaling();
  size_scaling(devices[0]);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
