// Kernels from binary files, their arguments and their launch.
#include <dlfcn.h>

#include <cstring>
#include <string>
#include <vector>

#include "cann_double_kernel.hpp"
#include "handles.hpp"
#include "memory.hpp"
#include "runtime.hpp"

namespace cann_double {
namespace {

struct Binary {
  static constexpr const char* kind = "a binary";

  Context& context;
  std::shared_ptr<void> library;
};

/// It has no release of its own, and is of no use once its binary is unloaded.
struct BinaryFunction {
  static constexpr const char* kind = "a kernel function";

  aclrtBinHandle binary;
  const KernelEntry* entry;
};

/// CANN has one list per thread, which aclrtKernelArgsInit empties.
struct ArgumentList {
  aclrtFuncHandle function = nullptr;
  std::vector<std::byte> bytes;
  int count = 0;
  bool finalised = false;
};

thread_local ArgumentList this_thread_arguments;

ArgumentList& argument_list(aclrtArgsHandle handle) {
  require(handle != nullptr, ACL_ERROR_INVALID_PARAM, "the argument handle is null");
  forbid(handle != &this_thread_arguments, "an argument handle was used on another thread");
  return this_thread_arguments;
}

BinaryFunction loaded_function(aclrtFuncHandle handle) {
  require(handle != nullptr, ACL_ERROR_INVALID_PARAM, "the function handle is null");
  const BinaryFunction function = *handles<BinaryFunction>().at(handle);
  handles<Binary>().at(function.binary);
  return function;
}

class RunningCore final : public Core {
 public:
  explicit RunningCore(int device) : device_{device} {}

 private:
  void* host_address(const void* address, std::size_t bytes) override {
    return bytes == 0 ? nullptr : held_.emplace_back(reach(address, bytes, Space::device, device_)).get();
  }

  int device_;
  std::vector<std::shared_ptr<std::byte>> held_;
};

}  // namespace
}  // namespace cann_double

using namespace cann_double;

aclError aclrtBinaryLoadFromFile(const char* path, aclrtBinaryLoadOptions* options, aclrtBinHandle* binary) {
  return call(__func__, [&] {
    require(path != nullptr, ACL_ERROR_INVALID_PARAM, "the path is null");
    forbid(path[0] != '/', "the path of a binary must be absolute");
    forbid(options != nullptr, "the double knows no options for loading");
    Context& context = current_context();
    void* const library = ::dlopen(path, RTLD_NOW | RTLD_LOCAL);
    require(library != nullptr, ACL_ERROR_RT_PARAM_INVALID, "the file cannot be read or parsed");
    const Binary loaded{context, {library, ::dlclose}};
    result(binary) = handles<Binary>().add(std::make_shared<Binary>(loaded));
  });
}

aclError aclrtBinaryUnLoad(aclrtBinHandle binary) {
  return releasing_call(__func__, [&] {
    forbid(&handles<Binary>().at(binary)->context != &current_context(),
           "a binary was unloaded in another context than its own");
    handles<Binary>().remove(binary);
  });
}

aclError aclrtBinaryGetFunction(aclrtBinHandle binary, const char* name, aclrtFuncHandle* function) {
  return call(__func__, [&] {
    require(binary != nullptr && name != nullptr, ACL_ERROR_INVALID_PARAM, "the binary or the name is null");
    const auto loaded = handles<Binary>().at(binary);
    forbid(&loaded->context != &current_context(), "a binary's code was sent to another context's device");
    const void* entry = ::dlsym(loaded->library.get(), (std::string{"cann_double_kernel_"} + name).c_str());
    require(entry != nullptr, ACL_ERROR_RT_PARAM_INVALID, "the binary has no kernel of this name");
    const BinaryFunction found{binary, static_cast<const KernelEntry*>(entry)};
    result(function) = handles<BinaryFunction>().add(std::make_shared<BinaryFunction>(found));
  });
}

aclError aclrtGetFunctionAttribute(aclrtFuncHandle function, aclrtFuncAttribute /*attribute*/,
                                   int64_t* value) {
  return call(__func__, [&] { result(value) = loaded_function(function).entry->type; });
}

aclError aclrtKernelArgsInit(aclrtFuncHandle function, aclrtArgsHandle* arguments) {
  return call(__func__, [&] {
    loaded_function(function);
    this_thread_arguments = {};
    this_thread_arguments.function = function;
    result(arguments) = &this_thread_arguments;
  });
}

aclError aclrtKernelArgsAppend(aclrtArgsHandle arguments, void* value, size_t bytes,
                               aclrtParamHandle* appended) {
  return call(__func__, [&] {
    ArgumentList& list = argument_list(arguments);
    require(value != nullptr && bytes > 0, ACL_ERROR_INVALID_PARAM, "the value is null or empty");
    require(!list.finalised, ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "the arguments have been finalised");
    const std::size_t offset = (list.bytes.size() + 7) / 8 * 8;
    require(++list.count <= 128 && offset + bytes <= 65536, ACL_ERROR_RT_PARAM_INVALID,
            "the arguments are too many or too large");
    list.bytes.resize(offset + bytes);
    std::memcpy(&list.bytes[offset], value, bytes);
    result(appended) = next_handle();
  });
}

aclError aclrtKernelArgsFinalize(aclrtArgsHandle arguments) {
  return call(__func__, [&] {
    current_context();
    argument_list(arguments).finalised = true;
  });
}

aclError aclrtLaunchKernelWithConfig(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                     aclrtLaunchKernelCfg* config, aclrtArgsHandle arguments,
                                     void* reserved) {
  return call(__func__, [&] {
    constexpr int invalid_handle = 107017;
    const BinaryFunction launched = loaded_function(function);
    const ArgumentList& list = argument_list(arguments);
    require(reserved == nullptr, ACL_ERROR_INVALID_PARAM, "the reserved argument must be null");
    require(blocks > 0, ACL_ERROR_RT_PARAM_INVALID, "the number of blocks is 0");
    require(list.finalised, ACL_ERROR_RT_PARAM_INVALID, "the arguments have not been finalised");
    const auto queue = own_stream(stream);
    const int device = queue->context.device;
    require(handles<Binary>().at(launched.binary)->context.device == device, invalid_handle,
            "the kernel is not on this device");
    forbid(config != nullptr, "the double knows no launch configuration");
    forbid(blocks > UINT16_MAX, "the number of blocks does not fit a task's 16 bits");
    forbid(list.function != function, "the arguments were made for another kernel");
    forbid(list.bytes.size() != launched.entry->argument_bytes, "a kernel got arguments of the wrong size");

    const auto work = [launched, blocks, device, bytes = list.bytes] {
      const auto still_loaded = handles<Binary>().at(launched.binary);
      RunningCore core{device};
      core.blocks = blocks;
      for (core.block = 0; core.block < blocks; ++core.block) launched.entry->run(core, bytes.data());
    };
    queue->submit(work, TaskKind::kernel);
  });
}
