// Views from and to DLPack. tests/interop has the same against NumPy.

#include "conformance/ending_in_callback.hpp"
#include "conformance/suite.hpp"

#if __has_include(<dlpack/dlpack.h>)

#include <cannpp/dlpack.hpp>

namespace cannpp::test::dlpack {
namespace {

using Floats = std::vector<float>;

/// Another library's tensor of shape [2,3], one float into its memory. The deleter frees that and counts.
template <Backend B>
struct Foreign {
  explicit Foreign(const Rig<B>& rig) : memory{rig.upload({0, 1, 2, 3, 4, 5, 6})} {
    tensor = {memory->data(),
              {static_cast<DLDeviceType>(B::dlpack_device_types[0]), 0},
              2,
              {kDLFloat, 32, 1},
              shape.data(),
              strides.data(),
              sizeof(float)};
  }

  static void release(DLManagedTensorVersioned* self) {
    auto& foreign = *static_cast<Foreign*>(self->manager_ctx);
    foreign.memory.reset();
    ++foreign.deletions;
  }

  std::optional<DeviceBuffer<float, B>> memory;
  std::array<std::int64_t, 2> shape{2, 3}, strides{3, 1};
  DLManagedTensorVersioned managed{{1, 99}, this, release, 0, {}};
  DLTensor& tensor = managed.dl_tensor;
  int deletions = 0;
};

}  // namespace

TEMPLATE_LIST_TEST_CASE("an imported tensor lives until its views and work are gone", "[dlpack]", Backends) {
  const Rig<TestType> rig;
  Foreign foreign{rig};
  if (GENERATE(false, true)) foreign.tensor.strides = nullptr;
  auto result = rig.filled(3, 0);
  {
    const Gate gate{rig.stream};
    rig.stream.copy_async(from_dlpack<const float>(rig.device, &foreign.managed).select(0, 1), result);
    CHECK(foreign.deletions == 0);
  }
  CHECK(rig.download(result) == Floats{4, 5, 6});
  CHECK(foreign.deletions == 1);
}

TEMPLATE_LIST_TEST_CASE("a refused tensor is deleted once", "[dlpack]", Backends) {
  const Rig<TestType> rig;
  using F = Foreign<TestType>;
  std::vector<std::pair<std::string, void (*)(F&)>> mistakes{
      {"DLPack 2.0, but only 1.x", [](F& f) { f.managed.version = {2, 0}; }},
      {"read-only", [](F& f) { f.managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY; }},
      {"DLDeviceType 7", [](F& f) { f.tensor.device.device_type = kDLVulkan; }},
      {"are float16, not float32", [](F& f) { f.tensor.dtype.bits = 16; }},
      {"are uint32, not float32", [](F& f) { f.tensor.dtype.code = kDLUInt; }},
      {"32 bits and 4 lanes", [](F& f) { f.tensor.dtype.lanes = 4; }},
      {"DLDataTypeCode 0, 12 bits", [](F& f) { f.tensor.dtype = {kDLInt, 12, 1}; }},
      {"DLDataTypeCode 200", [](F& f) { f.tensor.dtype.code = 200; }},
      {"has 9 axes", [](F& f) { f.tensor.ndim = 9; }},
      {"has -1 axes", [](F& f) { f.tensor.ndim = -1; }},
      {"no shape", [](F& f) { f.tensor.shape = nullptr; }},
      {"shape [2,-3]", [](F& f) { f.shape[1] = -3; }},
      {"strides [-3,1] include a negative", [](F& f) { f.strides[0] = -3; }},
      {"overflow", [](F& f) { f.strides[0] = INT64_MAX / 2; }},
      {"byte offset", [](F& f) { f.tensor.byte_offset = UINT64_MAX - 3; }},
      {"not aligned to 4", [](F& f) { f.tensor.byte_offset = 2; }},
      {"pointer is null", [](F& f) { f.tensor.data = nullptr; }},
  };
  if (TestType::dlpack_device_types[0] != kDLCPU) {
    mistakes.emplace_back("DLDeviceType 1,", [](F& f) { f.tensor.device.device_type = kDLCPU; });
    mistakes.emplace_back("on device 1, not on device 0", [](F& f) { f.tensor.device.device_id = 1; });
  }
  for (const auto& [text, spoil] : mistakes) {
    F foreign{rig};
    spoil(foreign);
    CHECK_THAT(message_of([&] { std::ignore = from_dlpack<float>(rig.device, &foreign.managed); }),
               ContainsSubstring(text) && ContainsSubstring("dlpack.cpp:"));
    CHECK(foreign.deletions == 1);
  }
  CHECK_THROWS_AS(from_dlpack(rig.device, static_cast<DLManagedTensor*>(nullptr)), Error);

  F unused_stride{rig};
  unused_stride.shape[0] = 1;
  unused_stride.strides[0] = -3;
  unused_stride.managed.deleter = nullptr;
  CHECK(rig.download(from_dlpack<float>(rig.device, &unused_stride.managed)) == Floats{1, 2, 3});
}

TEMPLATE_LIST_TEST_CASE("an exported tensor describes its view and keeps its memory", "[dlpack]", Backends) {
  const Device device = open_device<TestType>(Device<TestType>::count() > 1 ? 1 : 0);
  const Stream stream{device};
  const auto in_use = [&] { return device.memory_stats().bytes_in_use; };
  auto exported = to_dlpack(DeviceBuffer<bfloat16, TestType>{device, 24}.view({4, 6}).slice(1, 1, 2), stream);
  const DLTensor& tensor = exported->dl_tensor;
  CHECK((exported->version.major == 1 && exported->flags == 0 && tensor.byte_offset == 0));
  CHECK((tensor.dtype.code == kDLBfloat && tensor.dtype.bits == 16 && tensor.dtype.lanes == 1));
  CHECK(tensor.device.device_id == (tensor.device.device_type == kDLCPU ? 0 : device.id()));
  const void* const data = tensor.data;
  {
    const AnyView back = from_dlpack(device, exported.release());
    CHECK((back.native() == data && back.shape() == Shape{4, 2} && back.strides() == Shape{6, 1}));
    CHECK(!from_dlpack(device, to_dlpack(back.read_only(), stream).release()).writable());
    CHECK(from_dlpack(device, to_dlpack<DLManagedTensor>(back, stream).release()).type() == back.type());
    CHECK_THAT(message_of([&] { std::ignore = to_dlpack<DLManagedTensor>(back.read_only(), stream); }),
               ContainsSubstring("to_dlpack: the view is const"));
    CHECK(in_use() > 0);
  }
  CHECK(in_use() == 0);
  DeviceBuffer<std::array<float, 3>, TestType> triples{device, 1};
  CHECK_THAT(message_of([&] { std::ignore = to_dlpack(triples.view({1}), stream); }),
             ContainsSubstring("no type for elements of void96"));
}

TEMPLATE_LIST_TEST_CASE("an export is ordered with the work on both sides", "[dlpack]", Backends) {
  const Rig<TestType> rig;
  const Stream theirs{rig.device};
  auto result = rig.filled(50'000, 0);
  std::optional source{rig.filled(result.size(), 0)};

  const Gate gate{rig.stream};
  rig.stream.fill(*source, 1);
  CHECK_THROWS_AS(to_dlpack(source->view({1}), rig.stream, std::chrono::milliseconds{0}), TimedOut);
  auto exported = to_dlpack(source->view({result.size()}), rig.stream,
                            Stream<TestType>::borrow(rig.device, theirs.native()));
  source.reset();
  // The consumer queues work that the library knows nothing of, and drops the tensor at once.
  const auto* const raw = static_cast<const float*>(exported->dl_tensor.data);
  theirs.copy_async(TensorView<const float, TestType>::borrow(rig.device, raw, {result.size()}), result);
  CHECK(!theirs.ready());
  gate.open();
  theirs.synchronize();
  rig.stream.synchronize();
  CHECK(rig.holds_only(result, 1));
  {
    const Gate their_work{theirs};
    exported.reset();
    CHECK(rig.device.memory_stats().bytes_pending > 0);
  }
  theirs.synchronize();
  CHECK(rig.device.memory_stats().bytes_pending == 0);

  rig.stream.launch_host([] { throw std::runtime_error{"the result is spoiled"}; });
  CHECK_THROWS_AS(to_dlpack(result.view({1}), rig.stream), AsyncError);
}

TEMPLATE_LIST_TEST_CASE("a deleter in a host function leaves the consumer alone", "[dlpack]", Backends) {
  using B = TestType;
  check_refused_in_callback<B>("a DLPack deleter", [](const Device<B>& device, const Stream<B>& stream) {
    auto plain = to_dlpack(DeviceBuffer<float, B>{device, 4}.view({4}), stream);
    auto ordered = to_dlpack(DeviceBuffer<float, B>{device, 4}.view({4}), stream, stream);
    stream.launch_host([&] {
      plain.reset();
      ordered.reset();
    });
    stream.synchronize();
  });
}

}  // namespace cannpp::test::dlpack

#else

TEST_CASE("views pass through DLPack", "[dlpack]") { SKIP("DLPack's header was not found"); }

#endif
