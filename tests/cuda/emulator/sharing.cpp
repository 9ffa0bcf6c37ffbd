// Values in memory, and virtual memory management. Physical memory is a file, whose descriptor is its handle.

#include "machine.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

// NOLINTBEGIN(performance-no-int-to-ptr): the driver gives addresses as numbers.

namespace emulator {
namespace {

constexpr std::size_t granule = 64 << 10;

std::byte* bytes_at(CUdeviceptr address) { return reinterpret_cast<std::byte*>(address); }

CUresult driver_call(const std::function<bool(CUctx_st&, Lock&)>& valid) {
  return static_cast<CUresult>(in_context([&](CUctx_st& context, Lock& lock) {
    return valid(context, lock) ? cudaSuccess : cudaErrorInvalidValue;
  }));
}

/// Repeats `attempt` on the stream's thread until it succeeds.
CUresult on_word(CUstream stream, CUdeviceptr address,
                 const std::function<bool(std::atomic_ref<std::uint64_t>)>& attempt) {
  return static_cast<CUresult>(on_stream(stream, [&](CUstream_st& queue, Lock&) {
    if (address % sizeof(std::uint64_t) != 0) return cudaErrorInvalidValue;
    return enqueue(queue, {[=] {
                     while (!attempt(std::atomic_ref{*reinterpret_cast<std::uint64_t*>(address)})) {
                       std::this_thread::sleep_for(std::chrono::microseconds{200});
                     }
                   }});
  }));
}

bool map_nothing(void* where, std::size_t bytes, int flags, CUdeviceptr* start) {
  void* const range = ::mmap(where, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  *start = reinterpret_cast<CUdeviceptr>(range);
  return range != MAP_FAILED;
}

/// The size of each mapping, by its start. The machine's lock guards it.
std::map<CUdeviceptr, std::size_t>& mappings() {
  static auto* const all = new std::map<CUdeviceptr, std::size_t>;
  return *all;
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr address, std::uint64_t value, unsigned /*flags*/) {
  return on_word(stream, address, [value](std::atomic_ref<std::uint64_t> word) {
    word = value;
    return true;
  });
}

CUresult cuStreamWaitValue64(CUstream stream, CUdeviceptr address, std::uint64_t value, unsigned flags) {
  return on_word(stream, address, [value, flags](std::uint64_t word) {
    if (flags == CU_STREAM_WAIT_VALUE_GEQ) return static_cast<std::int64_t>(word - value) >= 0;
    if (flags == CU_STREAM_WAIT_VALUE_EQ) return word == value;
    return (flags == CU_STREAM_WAIT_VALUE_AND ? word & value : ~(word | value)) != 0;
  });
}

CUresult cuMemGetAllocationGranularity(std::size_t* granularity, const CUmemAllocationProp* /*properties*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  *granularity = granule;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  return driver_call([&](CUctx_st& context, Lock&) {
    if (bytes == 0 || bytes % granule != 0 || flags != 0 || properties->location.id != context.device ||
        properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
      return false;
    }
    const int file = ::memfd_create("emulated", MFD_CLOEXEC);
    *handle = static_cast<CUmemGenericAllocationHandle>(file);
    return ::write(file, "not zero", 8) == 8 && ::ftruncate(file, static_cast<off_t>(bytes)) == 0;
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  require(::close(static_cast<int>(handle)) == 0, "a handle must be released once");
  return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void* file, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType /*type*/, unsigned long long /*flags*/) {
  return driver_call(
      [&](CUctx_st&, Lock&) { return (*static_cast<int*>(file) = ::dup(static_cast<int>(handle))) >= 0; });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* file,
                                        CUmemAllocationHandleType /*type*/) {
  return driver_call([&](CUctx_st&, Lock&) {
    const int own = ::fcntl(static_cast<int>(reinterpret_cast<std::intptr_t>(file)), F_DUPFD_CLOEXEC, 0);
    *handle = static_cast<CUmemGenericAllocationHandle>(own);
    return own >= 0;
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* start, std::size_t bytes, std::size_t /*alignment*/,
                             CUdeviceptr /*wanted*/, unsigned long long /*flags*/) {
  return driver_call([&](CUctx_st&, Lock&) {
    if (bytes % granule != 0 || !map_nothing(nullptr, bytes, 0, start)) return false;
    machine().allocations[bytes_at(*start)] = {bytes, true};
    return true;
  });
}

CUresult cuMemAddressFree(CUdeviceptr start, std::size_t bytes) {
  return driver_call([&](CUctx_st&, Lock&) {
    require(mappings().lower_bound(start) == mappings().lower_bound(start + bytes),
            "a range must be unmapped first");
    const auto range = machine().allocations.extract(bytes_at(start));
    return range && range.mapped().bytes == bytes && ::munmap(bytes_at(start), bytes) == 0;
  });
}

CUresult cuMemMap(CUdeviceptr start, std::size_t bytes, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long /*flags*/) {
  return driver_call([&](CUctx_st&, Lock&) {
    const int file = static_cast<int>(handle);
    return offset == 0 && bytes % granule == 0 && ::lseek(file, 0, SEEK_END) >= static_cast<off_t>(bytes) &&
           mappings().emplace(start, bytes).second &&
           ::mmap(bytes_at(start), bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED;
  });
}

CUresult cuMemUnmap(CUdeviceptr start, std::size_t bytes) {
  return driver_call([&](CUctx_st& context, Lock& lock) {
    wait_for(context, lock);
    const auto mapping = mappings().extract(start);
    return mapping && mapping.mapped() == bytes && map_nothing(bytes_at(start), bytes, MAP_FIXED, &start);
  });
}

CUresult cuMemSetAccess(CUdeviceptr start, std::size_t bytes, const CUmemAccessDesc* access,
                        std::size_t count) {
  return driver_call([&](CUctx_st& context, Lock&) {
    return count == 1 && access->location.id == context.device &&
           ::mprotect(bytes_at(start), bytes, PROT_READ | PROT_WRITE) == 0;
  });
}

// NOLINTEND(readability-identifier-naming)
// NOLINTEND(performance-no-int-to-ptr)
