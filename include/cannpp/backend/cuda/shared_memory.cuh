#pragma once

// Whoever has a cudaIpcMemHandle_t can open it, so an allow list could not be kept that way. Instead all
// shared memory comes from the driver's virtual memory management, whose handles are files, and goes as Cpu's
// does.

#include <cannpp/backend/cuda/backend.cuh>
#include <cannpp/backend/cuda/context.cuh>
#include <cannpp/backend/cuda/driver.cuh>
#include <cannpp/backend/cuda/host_calls.cuh>
#include <cannpp/backend/os/descriptor.hpp>
#include <cannpp/backend/os/shared_file.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/runtime/sharing/contract.hpp>

#include <cuda.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace gpu::detail {

struct VirtualMemory {
  static const VirtualMemory& get() {
    static const VirtualMemory functions;
    return functions;
  }

  DriverCall<decltype(cuMemGetAllocationGranularity)> granularity{"cuMemGetAllocationGranularity"};
  DriverCall<decltype(cuMemCreate)> create{"cuMemCreate"};
  DriverCall<decltype(cuMemRelease)> destroy{"cuMemRelease"};
  DriverCall<decltype(cuMemExportToShareableHandle)> to_file{"cuMemExportToShareableHandle"};
  DriverCall<decltype(cuMemImportFromShareableHandle)> from_file{"cuMemImportFromShareableHandle"};
  DriverCall<decltype(cuMemAddressReserve)> reserve{"cuMemAddressReserve"};
  DriverCall<decltype(cuMemAddressFree)> unreserve{"cuMemAddressFree"};
  DriverCall<decltype(cuMemMap)> map{"cuMemMap"};
  DriverCall<decltype(cuMemUnmap)> unmap{"cuMemUnmap"};
  DriverCall<decltype(cuMemSetAccess)> set_access{"cuMemSetAccess"};
};

class Physical {
 public:
  Physical(Cuda& backend, std::size_t size) : bytes{size}, context{backend.native()} {
    const CUmemAllocationProp wanted = properties(backend);
    VirtualMemory::get().create(&handle_, bytes, &wanted, 0ULL);
  }

  Physical(Cuda& backend, const Invitation& invitation)
      : bytes{invitation.bytes}, context{backend.native()}, file_{std::in_place, invitation} {
    const os::Descriptor file = file_->borrow();
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the call takes the descriptor so
    VirtualMemory::get().from_file(&handle_, reinterpret_cast<void*>(std::intptr_t{file.get()}), as_file);
  }

  ~Physical() {
    cannpp::detail::reporting("releasing shared memory", [&] {
      const PrimaryContext::Binding binding{context};
      VirtualMemory::get().destroy.release(handle_);
    });
  }

  static std::size_t granularity(Cuda& backend) {
    const CUmemAllocationProp wanted = properties(backend);
    std::size_t size = 0;
    VirtualMemory::get().granularity(&size, &wanted, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    return size;
  }

  const std::size_t bytes;
  const PrimaryContext context;

  [[nodiscard]] CUmemGenericAllocationHandle handle() const noexcept { return handle_; }

  std::string publish(Audience audience) {
    const auto to_file = [this] {
      int number = -1;
      VirtualMemory::get().to_file(&number, handle_, as_file, 0ULL);
      return number;
    };
    return file_.emplace(os::Descriptor{"cuMemExportToShareableHandle", to_file}).publish(audience);
  }

  void allow(ProcessId process) { file_->allow(process); }

 private:
  static constexpr CUmemAllocationHandleType as_file = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

  static CUmemAllocationProp properties(const Cuda& backend) noexcept {
    CUmemAllocationProp wanted{};
    wanted.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    wanted.requestedHandleTypes = as_file;
    wanted.location = {CU_MEM_LOCATION_TYPE_DEVICE, backend.native()};
    return wanted;
  }

  std::optional<os::SharedFile> file_;
  CUmemGenericAllocationHandle handle_ = 0;
};

/// Unmapping may wait for the whole device. So while a host function or a wait is pending, a mapping that has
/// been destroyed stays until the next one is made or destroyed.
class Mapping {
 public:
  using Pieces = std::vector<std::shared_ptr<Physical>>;

  Mapping(Cuda& backend, Pieces pieces) : range_{std::make_unique<Range>(std::move(pieces))} {
    retire(nullptr);
    const VirtualMemory& driver = VirtualMemory::get();
    Range& range = *range_;
    for (const auto& piece : range.pieces) range.bytes += piece->bytes;
    driver.reserve(&range.start, range.bytes, std::size_t{0}, CUdeviceptr{0}, 0ULL);
    for (CUdeviceptr next = range.start; const auto& piece : range.pieces) {
      driver.map(next, piece->bytes, std::size_t{0}, piece->handle(), 0ULL);
      next += piece->bytes;
      ++range.mapped;
    }
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, backend.native()},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    driver.set_access(range.start, range.bytes, &access, std::size_t{1});
  }

  ~Mapping() { retire(std::move(range_)); }

  // NOLINTNEXTLINE(performance-no-int-to-ptr): a device address
  [[nodiscard]] void* data() const noexcept { return reinterpret_cast<void*>(range_->start); }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return range_->bytes; }
  [[nodiscard]] const Pieces& pieces() const noexcept { return range_->pieces; }

 private:
  struct Range {
    explicit Range(Pieces all) noexcept : pieces{std::move(all)} {}

    ~Range() {
      if (start == 0) return;
      cannpp::detail::reporting("unmapping memory", [&] {
        const PrimaryContext::Binding binding{pieces.front()->context};
        CUdeviceptr next = start;
        for (std::size_t index = 0; index < mapped; next += pieces[index++]->bytes) {
          VirtualMemory::get().unmap.release(next, pieces[index]->bytes);
        }
        VirtualMemory::get().unreserve.release(start, bytes);
      });
    }

    Pieces pieces;
    CUdeviceptr start = 0;
    std::size_t bytes = 0;
    std::size_t mapped = 0;
  };

  struct Retired {
    std::mutex mutex;
    std::vector<std::unique_ptr<Range>> ranges;
  };

  void retire(std::unique_ptr<Range> range) const noexcept {
    auto& [mutex, ranges] = cannpp::detail::ProcessLocal<Retired>::get().value;
    std::vector<std::unique_ptr<Range>> due;  // Dies after the lock is released.
    const std::lock_guard lock{mutex};
    if (range) ranges.push_back(std::move(range));
    if (!host_calls_.pending()) due.swap(ranges);
  }

  HostCalls host_calls_;
  std::unique_ptr<Range> range_;
};

class SharedBuffer : public cannpp::detail::MappedBuffer<Physical, Mapping> {
 public:
  SharedBuffer(Cuda& backend, const Invitation& invitation) : MappedBuffer{backend, invitation} {}

  SharedBuffer(Cuda& backend, std::size_t bytes) : MappedBuffer{backend, bytes} {
    const auto destroy = [](cudaStream_t stream) { dismiss(cudaStreamDestroy(stream)); };
    const std::unique_ptr<CUstream_st, decltype(destroy)> stream{Cuda::create_stream(), destroy};
    fill(stream.get(), {data(), size_bytes(), MemorySpace::device, backend.native()},
         std::array<std::byte, 1>{});
    Cuda::synchronize_stream(stream.get());
  }
};

}  // namespace gpu::detail

template <>
struct Sharing<Cuda> {
  using Buffer = gpu::detail::SharedBuffer;
  using Physical = gpu::detail::Physical;
  using Mapping = gpu::detail::Mapping;
};

template <>
struct Processes<Cuda> {
  static ProcessId own_id() noexcept { return ::getpid(); }
};

static_assert(SharesMemory<Cuda>);

}  // namespace cannpp::inline CANNPP_ABI
