#pragma once

// The shapes of the few calls of PyTorch and torch_npu that the manual's recipes make. Nothing defines them.

#include <acl/acl_rt.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>

// NOLINTBEGIN(readability-identifier-naming): the names are theirs.

namespace at {

enum ScalarType { kByte };

struct TensorOptions {
  TensorOptions dtype(ScalarType type) const;
};

struct Tensor {
  template <class T = void>
  T* data_ptr() const;
  std::span<const std::int64_t> sizes() const;
  std::span<const std::int64_t> strides() const;
  TensorOptions options() const;
};

Tensor empty(std::initializer_list<std::int64_t> sizes, TensorOptions options);

}  // namespace at

namespace c10_npu {

struct NPUStream {
  aclrtStream stream(bool wait_for_queue = true) const;
};

NPUStream getCurrentNPUStream();

}  // namespace c10_npu

namespace at_npu::native {

struct OpCommand {
  OpCommand& Name(const char* name);
  OpCommand& SetCustomHandler(std::function<int()> handler);
  void Run();
};

}  // namespace at_npu::native

// NOLINTEND(readability-identifier-naming)
