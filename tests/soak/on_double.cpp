#include <cannpp/ascend.hpp>
#include <cannpp/ascend/graph.hpp>

#include "soak.hpp"

#include <cann_double.hpp>

#include <array>
#include <tuple>

template <>
struct cannpp::soak::Native<cannpp::Ascend> {
  static aclrtStream create_stream(const Device<Ascend>& device) {
    aclrtStream stream = nullptr;
    ascend::check(aclrtSetCurrentContext(device.native()), "aclrtSetCurrentContext");
    ascend::check(aclrtCreateStream(&stream), "aclrtCreateStream");
    return stream;
  }

  static void destroy_stream(const Device<Ascend>& device, aclrtStream stream) {
    ascend::check(aclrtSetCurrentContext(device.native()), "aclrtSetCurrentContext");
    if (aclrtDestroyStream(stream) != ACL_SUCCESS) std::ignore = aclGetRecentErrMsg();
  }

  /// As one row of a matrix, which needs no alignment.
  static void copy_by_own_code(const Stream<Ascend>& stream, const TensorView<Value, Ascend>& from,
                               const TensorView<Value, Ascend>& to) {
    if (from.data() == to.data()) return;
    stream.submit_native({from}, {to}, [&, bytes = to.size_bytes()](aclrtStream native) {
      ascend::check(aclrtMemcpy2dAsync(to.data(), bytes, from.data(), bytes, bytes, 1,
                                       ACL_MEMCPY_DEVICE_TO_DEVICE, native),
                    "aclrtMemcpy2dAsync");
    });
  }

  /// Not the calls that choose a context: without them a destructor has no way to release anything.
  static void sabotage(Random& random) {
    static constexpr std::array functions{"aclrtMalloc",
                                          "aclrtMallocHost",
                                          "aclrtFree",
                                          "aclrtFreeHost",
                                          "aclrtCreateStream",
                                          "aclrtDestroyStream",
                                          "aclrtSynchronizeStream",
                                          "aclrtStreamQuery",
                                          "aclrtCreateEventExWithFlag",
                                          "aclrtDestroyEvent",
                                          "aclrtRecordEvent",
                                          "aclrtStreamWaitEvent",
                                          "aclrtSynchronizeEvent",
                                          "aclrtQueryEventStatus",
                                          "aclrtLaunchHostFunc",
                                          "aclrtMemcpy",
                                          "aclrtMemcpyAsync",
                                          "aclrtMemcpy2dAsync",
                                          "aclCreateTensor",
                                          "aclnnMulGetWorkspaceSize",
                                          "aclnnMul",
                                          "aclnnInplaceCopy",
                                          "aclnnInplaceFillScalar"};
    cann_double::fail_call(random.among(functions), ACL_ERROR_RT_PARAM_INVALID);
  }

  static void stop_sabotage() { cann_double::cancel_failure(); }

  static int native_handles() {
    const cann_double::Live live = cann_double::live();
    return live.contexts + live.streams + live.events + live.device_blocks + live.host_blocks +
           live.descriptors + live.executors;
  }
};

int main(int count, char** arguments) {
  return cannpp::soak::run<cannpp::Ascend>({arguments, arguments + count});
}
