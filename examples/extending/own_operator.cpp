// An operator that is defined outside the library, with a kernel for Cpu.

#include "example.hpp"

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

using namespace cannpp;

namespace {

/// y = x where that is positive, else slope·x. y may be x.
struct LeakyRelu {
  static constexpr std::string_view name = "LeakyRelu";

  template <Backend On>
  struct Args {
    TensorView<const float, On> x;
    TensorView<float, On> y;
    float slope = 0.01F;
  };

  template <Backend On>
  static auto operands(const Args<On>& args) {
    return std::array{reads_in_place("x", args.x), writes("y", args.y)};
  }

  template <Backend On>
  static void validate(const Args<On>& args) {
    const auto [x, y] = operands(args);
    require_same_shape(y, x);
    if (!args.x.layout().contiguous() || !args.y.layout().contiguous()) refuse("x and y must be contiguous");
  }
};

}  // namespace

template <>
class cannpp::Kernel<LeakyRelu, Cpu> {
 public:
  Kernel(const PlanContext<Cpu>& context, const ArgsOf<LeakyRelu, Cpu>& args)
      : args_{args},
        job_{cpu::Job::split(args.y.size(), /*unit_nanoseconds=*/0.2, context.cores.vector_cores)} {}

  static std::size_t workspace_size() { return 0; }

  void launch(cpu::Queue* stream, void* /*workspace*/) const {
    stream->submit(job_,
                   [x = args_.x.data(), y = args_.y.data(), slope = args_.slope](cpu::Share& share) noexcept {
                     while (const auto chunk = share.next()) {
                       for (std::size_t i = chunk->begin; i < chunk->end; ++i)
                         y[i] = x[i] > 0 ? x[i] : slope * x[i];
                     }
                   });
  }

 private:
  const ArgsOf<LeakyRelu, Cpu>& args_;
  cpu::Job job_;
};

int main() {
  const Device<Cpu> device{0};
  const Stream stream{device};
  constexpr std::size_t half = 100'000;
  DeviceBuffer<float, Cpu> x{device, 2 * half};
  stream.fill(x.view({half}), -8.0F);
  stream.fill(x.view({half}, half), 3.0F);

  run<LeakyRelu>(stream, {.x = x, .y = x, .slope = 0.5F});
  const auto [bytes, executor] = get_workspace_size<LeakyRelu>(stream, {.x = x, .y = x, .slope = 0.25F});
  executor.execute(stream);

  std::vector<float> result(x.size());
  std::vector<float> expected(half, -1.0F);
  expected.resize(2 * half, 3.0F);
  stream.copy(x, result);
  expect(bytes == 0 && result == expected, "both ways of calling it scale the negative elements");

  std::string refusal;
  try {
    run<LeakyRelu>(stream, {.x = x.view({4}), .y = x.view({4}, 1)});
  } catch (const Error& error) {
    refusal = error.what();
  }
  fmt::print("{}\n", refusal);
  expect(refusal.find("overlaps x") != std::string::npos, "the library refuses a partial overlap by itself");
}
