#pragma once

#include <cannpp/backend/ascend/route.hpp>
#include <cannpp/backend/ascend/tensor.hpp>

#include <acl/acl_rt.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

// The custom complex operators, whose revisions disagree on where the outputs go. The newest writes them all
// behind the first, whatever their descriptors say; the oldest follows the descriptors; one between them
// loses all but the first, under the same names as the newest. Planes that lie one behind the other satisfy
// the first two, and a trial finds the third.
namespace cannpp::inline CANNPP_ABI::ascend::detail {

template <std::size_t count>
using Planes = std::array<Tensor, count>;

/// `count` planes of one shape, without gaps from `first` on.
template <std::size_t count>
Planes<count> packed_planes(Place first, const Shape& shape) {
  const Layout layout{shape};
  return [&]<std::size_t... plane>(std::index_sequence<plane...>) {
    return Planes<count>{
        Tensor{first + plane * layout.size() * sizeof(float), element_type<float>, layout}...};
  }(std::make_index_sequence<count>{});
}

/// The front end has refused every overlap but an exact one.
template <std::size_t count>
bool overwrites(const Tensor& output, const Planes<count>& inputs) noexcept {
  return std::ranges::find(inputs, output.place, &Tensor::place) != inputs.end();
}

/// Writes straight to outputs that are packed already, and through the workspace to any others.
template <std::size_t in, std::size_t out>
void add_packed(Program& program, const CustomOperator& custom, const Planes<in>& inputs,
                const Planes<out>& outputs) {
  const Tensor& first = outputs[0];
  Planes<out> planes = packed_planes<out>(first.place, first.shape());
  const bool direct =
      first.is_plain() && std::ranges::equal(outputs, planes, [&](auto& output, auto& plane) {
        return output.layout.contiguous() && output.place == plane.place && !overwrites(output, inputs);
      });
  // An executor asks for the room either way, so that its workspace still fits after a rebind.
  if (!direct || program.repeats()) {
    const Tensor staging = program.temporary(first.type, {out, first.layout.size()});
    if (!direct) planes = packed_planes<out>(staging.place, first.shape());
  }
  std::apply([&](const auto&... tensors) { custom.add_to(program, tensors...); },
             std::tuple_cat(inputs, planes));
  for (std::size_t plane = 0; !direct && plane < out; ++plane)
    program.add_copy(planes[plane], outputs[plane]);
}

/// Whether the operator gives `expected` on input planes that hold 1, 2, 3 and so on. It waits for a stream
/// of its own, and for nothing that the application has queued.
template <std::size_t in, std::size_t out>
bool writes_every_output(const CustomContext& context, const std::array<float, out>& expected) {
  constexpr std::size_t length = 256;
  std::vector<float> host((in + out) * length);
  for (std::size_t plane = 0; plane < in; ++plane)
    std::fill_n(&host[plane * length], length, static_cast<float>(plane + 1));
  const std::size_t bytes = host.size() * sizeof(float);

  Program program{context.backend.planner(), context.cores, false, [&](Program& trial) {
                    const Place first = trial.temporary(element_type<float>, {host.size()}).place;
                    add_packed(trial, context.custom, packed_planes<in>(first, {length}),
                               packed_planes<out>(first + in * length * sizeof(float), {length}));
                  }};
  const auto free = [](void* data) {
    cannpp::detail::reporting("freeing memory", [&] { Ascend::free(MemorySpace::device, data); });
  };
  const std::unique_ptr<void, decltype(free)> memory{
      Ascend::allocate(MemorySpace::device, program.workspace_size())};
  if (!memory) throw OutOfMemory{"there is no device memory left for a trial of the custom package"};
  const PrivateStream stream{create_stream()};  // It dies first, and waits for its work as it does.

  check(aclrtMemcpy(memory.get(), bytes, host.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE), "aclrtMemcpy");
  program.launch(stream.get(), memory.get());
  synchronize_stream(stream.get());
  check(aclrtMemcpy(host.data(), bytes, memory.get(), bytes, ACL_MEMCPY_DEVICE_TO_HOST), "aclrtMemcpy");
  for (std::size_t i = 0; i < out * length; ++i) {
    if (host[in * length + i] != expected[i / length]) return false;
  }
  return true;
}

template <std::size_t in, std::size_t out>
Obstacle packed_obstacle(const CustomContext& context, const Planes<in>& inputs, const Shape& shape,
                         const std::array<float, out>& trial_result) {
  for (const Tensor& input : inputs) {
    if (const Obstacle obstacle = obstacle_in({input}); !obstacle.empty()) return obstacle;
    if (input.layout.size() != Layout{shape}.size()) return "an input broadcasts";
  }
  if (context.custom.passes([&] { return writes_every_output<in>(context, trial_result); })) return {};
  return "the installed revision loses outputs";
}

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
