// The generic adapter.
#include "npu.hpp"

#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_all.h>
#include <aclnnop/aclnn_cast.h>
#include <aclnnop/aclnn_clamp.h>
#include <aclnnop/aclnn_split_tensor.h>

#include <dlfcn.h>

#include <array>
#include <complex>
#include <utility>

namespace cannpp::test {
namespace {

using ascend::Aclnn;
using ascend::AnyTensor;

using Add = Aclnn<aclnnAddGetWorkspaceSize, aclnnAdd>;
using All = Aclnn<aclnnAllGetWorkspaceSize, aclnnAll>;
using Cast = Aclnn<aclnnCastGetWorkspaceSize, aclnnCast>;
using Clamp = Aclnn<aclnnClampTensorGetWorkspaceSize, aclnnClampTensor>;
using Split = Aclnn<aclnnSplitTensorGetWorkspaceSize, aclnnSplitTensor>;

/// An operator with a const output, as generated ones have, and the kinds of argument that no other here
/// takes.
Names received;
aclnnStatus plan_copy_with_attributes(const aclTensor* self, const aclFloatArray* floats,
                                      const aclBoolArray* flags, const aclScalarList* scalars,
                                      const aclScalar* scalar, char* text, const aclTensor* out,
                                      std::uint64_t* bytes, aclOpExecutor** executor) {
  const auto note = [](const void* argument, const char* name) {
    if (argument != nullptr) received.emplace_back(name);
  };
  note(floats, "floats");
  note(flags, "flags");
  note(scalars, "scalars");
  note(scalar, "scalar");
  note(text, text);
  return aclnnInplaceCopyGetWorkspaceSize(const_cast<aclTensor*>(out), self, bytes, executor);
}
using CopyWithAttributes = Aclnn<plan_copy_with_attributes, aclnnInplaceCopy, ascend::Writes<6>>;

/// A generated operator: the custom softmax, as an application that links the package has it.
template <class Function>
Function* from_package(const char* name) {
  void* const library = dlopen(CANN_DOUBLE_PACKAGES "/packed/op_api/lib/libcust_opapi.so", RTLD_NOW);
  REQUIRE(library != nullptr);
  return reinterpret_cast<Function*>(dlsym(library, name));
}

aclnnStatus plan_generated(const aclTensor* x, const aclTensor* bias1, const aclTensor* bias2,
                           const aclTensor* y, std::uint64_t* bytes, aclOpExecutor** executor) {
  auto* const plan = from_package<decltype(plan_generated)>("aclnnFusedBiasSoftmaxGetWorkspaceSize");
  return plan(x, bias1, bias2, y, bytes, executor);
}

aclnnStatus launch_generated(void* workspace, std::uint64_t bytes, aclOpExecutor* executor,
                             aclrtStream stream) {
  return from_package<decltype(launch_generated)>("aclnnFusedBiasSoftmax")(workspace, bytes, executor,
                                                                           stream);
}
using Generated = Aclnn<plan_generated, launch_generated, ascend::Writes<3>>;

template <class Op, class... Arguments>
constexpr bool accepts =
    requires(const Stream<Ascend>& stream, Arguments&... arguments) { run<Op>(stream, {arguments...}); };

using F = View<float>;
static_assert(Add::name == "aclnnAdd");
static_assert(std::string_view{ascend::detail::argument_name<10>.data()} == "argument 10");
static_assert(accepts<Add, F, View<const float>, float, F>);
static_assert(!accepts<Add, F, F, F>, "an argument too few");
static_assert(!accepts<Add, F, F, float, F, F>, "an argument too many");
static_assert(!accepts<Add, F, float, F, F>, "arguments in the wrong order");
static_assert(!accepts<Add, F, F, float, View<const float>>, "a const output");
static_assert(!accepts<Add, F, F, float, const DeviceBuffer<float, Ascend>>, "a const output");
static_assert(!accepts<Add, View<std::array<char, 3>>, F, float, F>, "elements that aclnn does not know");
static_assert(!accepts<Add, float*, F, float, F>, "a bare pointer");
static_assert(!accepts<Cast, F, int, F>, "a number for an enumeration");
static_assert(!accepts<All, F, Floats, bool, F>, "floats for an integer array");
static_assert(!accepts<Split, F, std::uint64_t, std::int64_t, std::vector<View<const float>>>,
              "const outputs");

}  // namespace

TEST_CASE("aclnn: one line to declare, one line to call") {
  const Npu npu;
  const auto x = npu.tensor(Floats{1, 2, 3}, {3});
  DeviceBuffer<float, Ascend> sum{npu.device, 3};
  run<Add>(npu.stream, {x, npu.tensor(Floats{10}, {}), 2.0F, sum});
  run<Add>(npu.stream, {sum, x, -1, sum});
  CHECK(npu.download(sum.view({3})) == Floats{20, 20, 20});
}

TEST_CASE("aclnn: views may have any strides and any element alignment") {
  const Npu npu;
  const std::size_t offset = GENERATE(0U, 1U, 7U, 9U);
  DeviceBuffer<std::int32_t, Ascend> memory{npu.device, 64};
  npu.stream.fill(memory, 0);
  npu.stream.copy(std::vector{1, 2, 3, 4, 5, 6}, memory.view({6}, offset));
  run<Add>(npu.stream,
           {memory.strided_view({3, 2}, {1, 3}, offset), memory.strided_view({3, 2}, {0, 1}, offset), 10,
            memory.strided_view({3, 2}, {3, 1}, 32 + offset)});
  CHECK(npu.download(memory.view({9}, 32 + offset)) == std::vector{11, 24, 0, 12, 25, 0, 13, 26, 0});
}

TEST_CASE("aclnn: bool tensors, integer arrays and enumerations") {
  const Npu npu;
  const auto flags = npu.blank<bool>({2, 2}, 1);
  const auto rows = npu.blank<bool>({2});
  const auto numbers = npu.blank<std::int64_t>({2});
  run<Cast>(npu.stream, {npu.tensor(Floats{1, 0, 3, 4}, {2, 2}), ACL_BOOL, flags});
  run<All>(npu.stream, {flags, {1}, false, rows});
  run<All>(npu.stream, {flags, std::vector<std::size_t>{1}, false, rows});
  run<Cast>(npu.stream, {rows, ACL_INT64, numbers});
  CHECK(npu.download(numbers) == std::vector<std::int64_t>{0, 1});
}

TEST_CASE("aclnn: optional tensors") {
  const Npu npu;
  const auto x = npu.tensor(Floats{1, 5, 9}, {3});
  const std::optional<F> bound = npu.tensor(Floats{4}, {1});
  const auto y = npu.blank({3});
  run<Clamp>(npu.stream, {x, std::nullopt, bound, y});
  CHECK(npu.download(y) == Floats{1, 4, 4});
  run<Clamp>(npu.stream, {x, bound, std::optional<F>{}, y});
  CHECK(npu.download(y) == Floats{4, 5, 9});
  CHECK_THROWS_WITH(
      run<Clamp>(npu.stream, {std::nullopt, bound, bound, y}),
      ContainsSubstring("aclnnClampTensorGetWorkspaceSize failed with 161001 (ACLNN_ERR_PARAM_NULLPTR)"));
}

TEST_CASE("aclnn: tensor lists are read or written, and keep their members alive") {
  const Npu npu;
  const auto whole = npu.blank({4});
  const std::vector halves{npu.blank({2}), npu.blank({2})};
  std::vector pieces{npu.tensor(Floats{1}, {1}), npu.tensor(Floats{2, 3, 4}, {3})};
  const Gate gate{npu.stream};
  run<Cat>(npu.stream, {pieces, 0, whole});
  pieces.clear();
  npu.device.trim_memory();
  run<Split>(npu.stream, {whole, 2, 0, halves});
  gate.open();
  CHECK(npu.download(halves[1]) == Floats{3, 4});
  CHECK_THROWS_WITH(run<Split>(npu.stream, {whole, 2, 0, {halves[0], halves[0]}}),
                    ContainsSubstring("argument 3") && ContainsSubstring("overlaps"));
  CHECK_THROWS_WITH(run<Cat>(npu.stream, {{halves[0], std::nullopt}, 0, whole}),
                    ContainsSubstring("member 1 of a list is left out"));
}

TEST_CASE("aclnn: a type and a format that are known only at run time") {
  const Npu npu;
  const auto bytes = npu.tensor(std::vector<std::uint8_t>{0x00, 0x3C, 0x00, 0xC0}, {4});
  const auto y = npu.blank({1, 2, 1, 1});
  AnyTensor x{.memory = bytes, .type = ACL_FLOAT16, .shape = y.shape(), .format = ACL_FORMAT_NCHW};
  run<Cast>(npu.stream, {x, ACL_FLOAT, AnyView<Ascend>{y}});
  CHECK(npu.download(y) == Floats{1, -2});

  const auto refusal = [&] {
    return std::string{thrown_by([&] { run<Cast>(npu.stream, {x, ACL_FLOAT, y}); }).what()};
  };
  SECTION("is checked against its memory") {
    x.type = ACL_FLOAT;
    CHECK_THAT(refusal(),
               ContainsSubstring("needs 2 contiguous elements of 4 bytes, but its memory has 4 bytes"));
  }
  SECTION("with the padding of a blocked format") {
    x.format = ACL_FORMAT_FRACTAL_NZ;
    x.storage_shape = Shape{1, 1, 16, 16};
    CHECK_THAT(refusal(), ContainsSubstring("needs 256 contiguous elements"));
    x.memory = npu.blank<float16>({256}, 1);
    CHECK_THAT(refusal(), ContainsSubstring("aligned to 32 bytes"));
  }
  SECTION("must have a size") {
    x.type = ACL_STRING;
    CHECK_THAT(refusal(), ContainsSubstring("no size for data type 13"));
  }
  SECTION("is not written if it is const") {
    const AnyView<Ascend> constant = View<const float>{y};
    CHECK_THROWS_WITH(run<Cast>(npu.stream, {x, ACL_FLOAT, constant}),
                      ContainsSubstring("argument 2 is const"));
  }
}

TEST_CASE("aclnn: the other attributes, and an output that the signature makes const") {
  const Npu npu;
  const auto x = npu.tensor(Floats{1, 2, 3}, {3});
  const auto y = npu.blank({3});
  received.clear();
  const auto planned = get_workspace_size<CopyWithAttributes>(
      npu.stream,
      {x, {1.0F, 2.0F}, std::vector{true, false}, {1, 2.0}, std::optional{1.0}, std::string{"mean"}, y});
  planned.executor.execute(npu.stream);
  CHECK(received == Names{"floats", "flags", "scalars", "scalar", "mean"});
  CHECK(npu.download(y) == Floats{1, 2, 3});

  received.clear();
  const auto none = std::nullopt;
  run<CopyWithAttributes>(npu.stream, {x, none, none, none, none, none, y});
  const char* const no_text = nullptr;
  run<CopyWithAttributes>(npu.stream, {x, none, none, none, none, no_text, y});
  CHECK(received.empty());
  static_assert(!accepts<CopyWithAttributes, F, Floats, std::vector<bool>, Floats, float, std::string,
                         View<const float>>);
}

TEST_CASE("aclnn: an executor runs any number of times, whether or not CANN lets it repeat") {
  const Npu npu;
  const bool refused = GENERATE(false, true);
  cann_double::refuse_repeatable(refused);
  const auto one = npu.tensor(Floats(11, 1.0F), {11});
  const auto first = npu.tensor(Floats(11, 0.0F), {11});
  const auto second = npu.tensor(Floats(11, 100.0F), {11});
  const auto plans = cann_double::calls("aclnnAddGetWorkspaceSize");
  auto [bytes, executor] = get_workspace_size<Add>(npu.stream, {first, one, 1, first});
  const Gate gate{npu.stream};
  for (int round = 0; round < 3; ++round) executor.execute(npu.stream);
  executor.rebind({second, one, 2, second});
  for (int round = 0; round < 3; ++round) executor.execute(npu.stream);
  gate.open();
  CHECK(npu.download(first) == Floats(11, 3.0F));
  CHECK(npu.download(second) == Floats(11, 106.0F));
  CHECK(cann_double::calls("aclnnAddGetWorkspaceSize") - plans == (refused ? 8 : 2));
}

TEST_CASE("aclnn: a generated executor that CANN refuses to repeat is not leaked") {
  const Npu npu;
  cann_double::refuse_repeatable(true);
  const auto memory = npu.tensor(Floats{0, 9, 0, 9}, {4});
  const auto x = F::borrow(npu.device, memory.data(), {1, 1, 1, 2}, {4, 4, 4, 2});
  const auto y = npu.blank({1, 1, 1, 2});
  const int executors = cann_double::live().executors;
  run<Generated>(npu.stream, {x, std::nullopt, std::nullopt, y});
  CHECK(npu.download(y) == Floats{0.5F, 0.5F});
  CHECK(cann_double::live().executors == executors);
}

TEST_CASE("aclnn: mistakes are refused before anything is queued") {
  const Npu npu;
  DeviceBuffer<float, Ascend> memory{npu.device, 16};
  const auto x = memory.view({4});
  CHECK_THROWS_WITH(run<Add>(npu.stream, {x, x, 1, memory.view({4}, 1)}),
                    ContainsSubstring("aclnnAdd: argument 3") && ContainsSubstring("overlaps argument 0"));
  CHECK_THROWS_WITH(run<Add>(npu.stream, {x, npu.blank({3}), 1, x}),
                    ContainsSubstring("ACLNN_ERR_PARAM_INVALID") && ContainsSubstring("do not broadcast"));
  auto* const between = reinterpret_cast<std::complex<float>*>(memory.data() + 1);
  const auto z = View<std::complex<float>>::borrow(npu.device, between, {2});
  CHECK_THROWS_WITH(run<Add>(npu.stream, {z, z, 1, z}), ContainsSubstring("aligned to 8 bytes"));

  const DeviceBuffer<float, Ascend> moved = std::move(memory);
  // NOLINTBEGIN(bugprone-use-after-move)
  CHECK_THROWS_WITH(run<Add>(npu.stream, {x, x, 1, memory}),
                    ContainsSubstring("aclnnAdd: argument 3") && ContainsSubstring(__FILE__));
  CHECK_THROWS_WITH(run<Add>(npu.stream, {x, std::as_const(memory), 1, x}),
                    ContainsSubstring("aclnnAdd: argument 1") && ContainsSubstring("moved from"));
  // NOLINTEND(bugprone-use-after-move)
  CHECK(launched().empty());
}

}  // namespace cannpp::test
