// Checks every operator on every instruction set against the reference. It needs no test framework, so it can
// be cross-compiled and run under an emulator.

#include "support/random_cases.hpp"

#include <cannpp/cpu.hpp>

#include <cstdlib>
#include <string>

int main() {
  using namespace cannpp;
  using namespace cannpp::test;
  int passed = 0;
  int failed = 0;
  ::setenv("CANNPP_CPU_THREADS", "3", 1);
  for (const cpu::InstructionSet set : cpu::supported_instruction_sets()) {
    ::setenv("CANNPP_CPU_ISA", std::string{format_as(set)}.c_str(), 1);
    const Stream stream{Device<Cpu>{0}};
    const auto check = [&](auto test_case) {
      const auto result = test_case.compute(stream);
      Verdict wrong = test_case.judge(result);
      const ResLimitScope one_thread{stream, {.vector_cores = 1}};
      test_case.placements.fill({});
      if (!same_bits(result, test_case.compute(stream))) wrong += " the bits depend on threads or alignment";
      if (!wrong.empty()) fmt::print("{}: {}\n", set, wrong);
      ++(wrong.empty() ? passed : failed);
    };

    Random random{1};
    for (int round = 0; round < 150; ++round) for_each_random_case(random, check);
    for (const int width : {4097, 50257, 270'001})
      check(SoftmaxCase<float>{random_tensor<float>(random, {3, width}, 50)});
    for (const MaskedRows masked_rows : {MaskedRows::nan, MaskedRows::zero}) {
      const std::vector special{-infinity, -infinity, not_a_number, -infinity,
                                infinity,  0.0F,      -infinity,    1.0F};
      check(SoftmaxCase<float>{.x = tensor_of<float>({4, 2}, special), .masked_rows = masked_rows});
      check(SoftmaxCase<float16>{.x = tensor_of<float16>({4, 2}, special), .masked_rows = masked_rows});
      check(SoftmaxCase<bfloat16>{.x = tensor_of<bfloat16>({4, 2}, special), .masked_rows = masked_rows});
    }
    fmt::print("checked {}\n", set);
  }
  fmt::print("{} passed, {} failed\n", passed, failed);
  return failed == 0 ? 0 : 1;
}
