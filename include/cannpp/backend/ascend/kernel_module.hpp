#pragma once

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/rounding.hpp>
#include <cannpp/runtime/kernel_binary.hpp>

#include <acl/acl_rt.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace ascend::detail {

/// The arguments as Ascend C lays them out: each at its own alignment, but at least that of 4 bytes.
inline std::vector<std::byte> packed_arguments(std::span<const KernelArgument> arguments) {
  std::vector<std::byte> bytes;
  bytes.reserve(arguments.size() * sizeof(void*));
  for (const KernelArgument& argument : arguments) {
    const KernelParameter& parameter = argument.parameter;
    const std::size_t offset =
        cannpp::detail::round_up(bytes.size(), std::max<std::size_t>(parameter.alignment, 4));
    bytes.resize(offset + parameter.size());
    std::memcpy(&bytes[offset], argument.passed(), parameter.size());
  }
  bytes.resize(cannpp::detail::round_up(bytes.size(), sizeof(void*)));
  return bytes;
}

}  // namespace ascend::detail

/// An object file of AI Core kernels, built for this device's SoC.
template <>
class KernelModule<Ascend> {
 public:
  /// A task has 16 bits for the count.
  static constexpr std::size_t max_blocks = UINT16_MAX;
  static constexpr bool blocks_take_turns = false;

  struct Function {
    aclrtFuncHandle handle;
    std::int64_t type;

    [[nodiscard]] aclrtFuncHandle native() const noexcept { return handle; }

    [[nodiscard]] std::size_t blocks_for(CoreCount cores) const noexcept {
      if (type == ACL_KERNEL_TYPE_CUBE || cores.vector_cores == 0) return cores.cube_cores;
      if (type == ACL_KERNEL_TYPE_VECTOR) return cores.vector_cores;
      // A block of a mixed kernel takes a cube core and up to two vector cores.
      return std::min(cores.cube_cores, std::max(cores.vector_cores / 2, 1U));
    }

    /// Only an argument handle adds the hidden parameters that some kernels have. It would start each
    /// appended argument on 8 bytes, which is not where a kernel looks for the second of two integers, so all
    /// go as one.
    std::shared_ptr<const void> launch(const KernelCall<Ascend>& call, const LaunchGrid& /*grid*/,
                                       std::shared_ptr<const void> binary) const {
      std::vector<std::byte> bytes = ascend::detail::packed_arguments(call.arguments);
      aclrtArgsHandle arguments = nullptr;  // The thread's own, until its next aclrtKernelArgsInit.
      ascend::check(aclrtKernelArgsInit(handle, &arguments), "aclrtKernelArgsInit");
      if (!bytes.empty()) {
        aclrtParamHandle appended = nullptr;
        ascend::check(aclrtKernelArgsAppend(arguments, bytes.data(), bytes.size(), &appended),
                      "aclrtKernelArgsAppend");
      }
      ascend::check(aclrtKernelArgsFinalize(arguments), "aclrtKernelArgsFinalize");
      ascend::check(aclrtLaunchKernelWithConfig(handle, static_cast<std::uint32_t>(call.blocks), call.stream,
                                                nullptr, arguments, nullptr),
                    "aclrtLaunchKernelWithConfig");
      return binary;
    }
  };

  explicit KernelModule(const std::string& path) : path_{path} {
    aclrtBinHandle binary = nullptr;
    ascend::check(aclrtBinaryLoadFromFile(path.c_str(), nullptr, &binary),
                  "aclrtBinaryLoadFromFile of " + path);
    binary_.reset(binary);
  }

  [[nodiscard]] aclrtBinHandle native() const noexcept { return binary_.get(); }

  /// CANN 8.5 and 9.0 do not tell a kernel's parameters.
  [[nodiscard]] Function find(const std::string& name, std::span<const KernelParameter> /*signature*/) const {
    Function function{};
    ascend::check(aclrtBinaryGetFunction(native(), name.c_str(), &function.handle),
                  fmt::format("aclrtBinaryGetFunction for {} in {}", name, path_));
    ascend::check(aclrtGetFunctionAttribute(function.handle, ACL_FUNC_ATTR_KERNEL_TYPE, &function.type),
                  "aclrtGetFunctionAttribute");
    return function;
  }

 private:
  struct Unload {
    void operator()(aclrtBinHandle binary) const noexcept {
      detail::reporting("~KernelBinary",
                        [&] { ascend::check(aclrtBinaryUnLoad(binary), "aclrtBinaryUnLoad"); });
    }
  };

  std::string path_;
  std::unique_ptr<void, Unload> binary_;
};

static_assert(LoadsKernels<Ascend>);

}  // namespace cannpp::inline CANNPP_ABI
