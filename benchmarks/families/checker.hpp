#pragma once

#include <cannpp/checker.hpp>
#include <cannpp/cpu.hpp>

#include <malloc.h>

#include <cstddef>
#include <string_view>

#include "../table.hpp"

namespace cannpp::bench {

inline void time_checker(const Device<Cpu>& device) {
  const Stream stream{device};
  const Stream other{device};
  const Event event{device};

  // The buffers are made under the Checker, which then also tracks what has been written.
  const auto compare = [&](std::string_view what, const auto& make_call) {
    const double plain = microseconds(make_call());
    device.synchronize();
    const Checker checker{device};
    row(what, 1e3 * (microseconds(make_call()) - plain));
    device.synchronize();
  };
  const auto tensor = [&](const Shape& shape, const Shape& strides) {
    DeviceBuffer<float, Cpu> buffer{device, Layout{shape, strides}.span()};
    const auto view = buffer.strided_view(shape, strides);
    for (std::size_t index = 0; index < view.size() / 64; ++index) stream.fill(view.select(0, index), 1);
    return view;
  };
  const auto tiny = [&] { return tensor({1, 64}, {64, 1}); };
  const auto softmax = [&] {
    return [&, plan = get_workspace_size<FusedBiasSoftmax<float>>(stream, {.x = tiny(), .y = tiny()})] {
      plan.executor.execute(stream);
    };
  };
  const auto product = [&](const auto& plane) {
    const ArgsOf<ComplexMul<float>, Cpu> args{plane(), plane(), plane(), plane(), plane(), plane()};
    return [&, plan = get_workspace_size<ComplexMul<float>>(stream, args)] { plan.executor.execute(stream); };
  };

  heading("Added by the Checker", "ns");
  compare("`fill`", [&] { return [&, x = tiny()] { stream.fill(x, 0); }; });
  compare("`execute`, 2 tensors", softmax);
  compare("`execute`, 6 tensors", [&] { return product(tiny); });
  compare("`execute`, 6 strided tensors", [&] { return product([&] { return tensor({4, 64}, {80, 1}); }); });
  compare("`submit_native`, a strided tensor of 10,000 rows", [&] {
    return [&, x = tensor({10'000, 64}, {80, 1})] { stream.submit_native({x}, {}, [](auto) {}); };
  });
  compare("`record` and `wait`", [&] {
    return [&] {
      stream.record(event);
      other.wait(event);
    };
  });

  heading("The Checker's memory", "bytes");
  const Checker checker{device};
  const auto launch = softmax();
  const auto heap_after = [&](std::size_t launches) {
    time_calls(launch, launches);
    return static_cast<double>(::mallinfo2().uordblks);
  };
  const double warm = heap_after(1000);
  row("growth over a million launches", heap_after(1'000'000) - warm);
}

}  // namespace cannpp::bench
