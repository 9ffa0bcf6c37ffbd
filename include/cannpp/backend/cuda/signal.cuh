#pragma once

#include <cannpp/backend/cuda/backend.cuh>
#include <cannpp/backend/cuda/driver.cuh>
#include <cannpp/runtime/signal/contract.hpp>

#include <cuda.h>

#include <cstdint>
#include <exception>

namespace cannpp::inline CANNPP_ABI {

template <>
struct Signals<Cuda> {
  static void write_value(cudaStream_t stream, const Word<Cuda>& word, std::uint64_t value) {
    static const gpu::detail::DriverCall<decltype(cuStreamWriteValue64)> write{"cuStreamWriteValue64"};
    write(stream, reinterpret_cast<CUdeviceptr>(word.address), value, CU_STREAM_WRITE_VALUE_DEFAULT);
  }

  /// As behind a host function, a CUDA call that waits for the whole device might now never return. The
  /// backend guards against that for host functions, so the wait goes between two that do nothing: the first
  /// has the kernels loaded, and the second puts off every free until the wait is over.
  static WaitOnHost wait_value(Cuda& backend, cudaStream_t stream, const Word<Cuda>& word, Until until,
                               std::uint64_t value, Timeout timeout) {
    if (timeout.limited()) refuse("Cuda cannot time a wait for a value; give synchronize the timeout");
    static const gpu::detail::DriverCall<decltype(cuStreamWaitValue64)> wait{"cuStreamWaitValue64"};
    static Nothing nothing;
    backend.launch_host(stream, nothing);
    // The last condition holds when ~(word | operand) has a bit.
    wait(stream, reinterpret_cast<CUdeviceptr>(word.address), until == Until::any_bit_clear ? ~value : value,
         condition(until));
    return [] {};
  }

 private:
  struct Nothing final : HostCall {
    std::exception_ptr run() noexcept override { return nullptr; }
  };

  static CUstreamWaitValue_flags condition(Until until) noexcept {
    if (until == Until::at_least) return CU_STREAM_WAIT_VALUE_GEQ;
    if (until == Until::equal) return CU_STREAM_WAIT_VALUE_EQ;
    return until == Until::any_bit_set ? CU_STREAM_WAIT_VALUE_AND : CU_STREAM_WAIT_VALUE_NOR;
  }
};

static_assert(WaitsForValues<Cuda> && !HasNotifies<Cuda>);

}  // namespace cannpp::inline CANNPP_ABI
