#pragma once

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/holdings.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/runtime/sharing/contract.hpp>

#include <acl/acl_rt.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace ascend::detail {

/// The memory that this process shares, by address. CANN takes a key once per process: it closes a buffer by
/// name, whichever opening that hits. So all who open one key share one import. Thread-safe.
class OpenKeys {
 public:
  static OpenKeys& get() { return cannpp::detail::ProcessLocal<OpenKeys>::get().value; }

  void add_own(const std::string& address, Holdings& holder) {
    const std::lock_guard lock{mutex_};
    entries_[address] = {nullptr, holder.device(), 1};
    holder.add([this, address] { release(address, [](void*) {}); });
  }

  /// The result of the first `open`. The last holder to go calls `close` with it.
  void* import(const std::string& address, Holdings& holder, const std::invocable auto& open,
               const std::function<void(void*)>& close) {
    const std::lock_guard lock{mutex_};
    auto found = entries_.find(address);
    if (found == entries_.end()) found = entries_.emplace(address, Entry{open(), holder.device(), 0}).first;
    Entry& entry = found->second;
    if (entry.imported == nullptr) refuse("on Ascend, a process cannot open memory that it made itself");
    if (entry.device != holder.device()) refuse("this process has the key open on device {}", entry.device);
    holder.add([this, address, close] { release(address, close); });
    ++entry.holders;
    return entry.imported;
  }

 private:
  struct Entry {
    void* imported;
    int device;
    std::size_t holders;
  };

  void release(const std::string& address, const std::function<void(void*)>& close) {
    const std::lock_guard lock{mutex_};
    if (--entries_.at(address).holders == 0) close(entries_.extract(address).mapped().imported);
  }

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

class IpcBuffer {
 public:
  /// CANN exports whole pages only, and only huge ones are sure not to be cut from a larger block.
  IpcBuffer(Ascend& /*backend*/, std::size_t bytes)
      : bytes_{cannpp::detail::in_whole_units(bytes, huge_page)} {
    check(aclrtMalloc(&data_, bytes_, ACL_MEM_MALLOC_HUGE_ONLY), "aclrtMalloc");
    holdings_.add([data = data_] { check(aclrtFree(data), "aclrtFree"); });
    check(aclrtMemset(data_, bytes_, 0, bytes_), "aclrtMemset");
  }

  IpcBuffer(Ascend& /*backend*/, const Invitation& invitation) : name_{invitation.address} {
    const auto open = [this] {
      void* data = nullptr;
      check_import(
          aclrtIpcMemImportByKey(&data, name_.text.data(), ACL_RT_IPC_MEM_IMPORT_FLAG_ENABLE_PEER_ACCESS),
          "aclrtIpcMemImportByKey");
      return data;
    };
    data_ = OpenKeys::get().import(name_.address(), holdings_, open, [name = name_](void*) { close(name); });
  }

  [[nodiscard]] void* data() const noexcept { return data_; }

  std::string publish(Audience audience) {
    check(aclrtIpcMemGetExportKey(data_, bytes_, name_.text.data(), name_.text.size(),
                                  audience == Audience::any_process
                                      ? ACL_RT_IPC_MEM_EXPORT_FLAG_DISABLE_PID_VALIDATION
                                      : ACL_RT_IPC_MEM_EXPORT_FLAG_DEFAULT),
          "aclrtIpcMemGetExportKey");
    holdings_.add([name = name_] { close(name); });
    OpenKeys::get().add_own(name_.address(), holdings_);
    return name_.address();
  }

  void allow(ProcessId process) const {
    check(aclrtIpcMemSetImportPid(name_.text.data(), &process, 1), "aclrtIpcMemSetImportPid");
  }

 private:
  static constexpr std::size_t huge_page = std::size_t{2} << 20;

  static void close(const IpcName& name) { check(aclrtIpcMemClose(name.text.data()), "aclrtIpcMemClose"); }

  Holdings holdings_;
  IpcName name_;
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

class Physical {
 public:
  Physical(Ascend& /*backend*/, std::size_t size) : bytes{size} {
    const aclrtPhysicalMemProp wanted = properties(holdings_.device());
    check(aclrtMallocPhysical(&handle_, bytes, &wanted, 0), "aclrtMallocPhysical");
    holdings_.add([handle = handle_] { release(handle); });
  }

  Physical(Ascend& /*backend*/, const Invitation& invitation) : bytes{invitation.bytes} {
    if (invitation.address.size() != sizeof shareable_) cannpp::detail::Key::malformed();
    std::memcpy(&shareable_, invitation.address.data(), sizeof shareable_);
    const auto open = [this] {
      aclrtDrvMemHandle handle = nullptr;
      check_import(aclrtMemImportFromShareableHandle(shareable_, holdings_.device(), &handle),
                   "aclrtMemImportFromShareableHandle");
      return handle;
    };
    handle_ = OpenKeys::get().import(address(), holdings_, open, release);
  }

  static std::size_t granularity(Ascend& /*backend*/) {
    aclrtPhysicalMemProp wanted = properties(bound_device());
    std::size_t size = 0;
    check(aclrtMemGetAllocationGranularity(&wanted, ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM, &size),
          "aclrtMemGetAllocationGranularity");
    return size;
  }

  const std::size_t bytes;

  [[nodiscard]] aclrtDrvMemHandle handle() const noexcept { return handle_; }

  std::string publish(Audience audience) {
    check(aclrtMemExportToShareableHandle(handle_, ACL_MEM_HANDLE_TYPE_NONE,
                                          audience == Audience::any_process
                                              ? ACL_RT_VMM_EXPORT_FLAG_DISABLE_PID_VALIDATION
                                              : ACL_RT_VMM_EXPORT_FLAG_DEFAULT,
                                          &shareable_),
          "aclrtMemExportToShareableHandle");
    OpenKeys::get().add_own(address(), holdings_);
    return address();
  }

  void allow(ProcessId process) const {
    check(aclrtMemSetPidToShareableHandle(shareable_, &process, 1), "aclrtMemSetPidToShareableHandle");
  }

 private:
  static aclrtPhysicalMemProp properties(int device) noexcept {
    return {ACL_MEM_HANDLE_TYPE_NONE,
            ACL_MEM_ALLOCATION_TYPE_PINNED,
            ACL_HBM_MEM_HUGE,
            {static_cast<std::uint32_t>(device), ACL_MEM_LOCATION_TYPE_DEVICE},
            0};
  }

  static void release(aclrtDrvMemHandle handle) { check(aclrtFreePhysical(handle), "aclrtFreePhysical"); }

  [[nodiscard]] std::string address() const {
    return {reinterpret_cast<const char*>(&shareable_), sizeof shareable_};
  }

  Holdings holdings_;
  aclrtDrvMemHandle handle_ = nullptr;
  std::uint64_t shareable_ = 0;
};

class Mapping {
 public:
  Mapping(Ascend& /*backend*/, std::vector<std::shared_ptr<Physical>> pieces) : pieces_{std::move(pieces)} {
    std::size_t bytes = 0;
    for (const auto& piece : pieces_) bytes += piece->bytes;
    check(aclrtReserveMemAddress(&start_, bytes, 0, nullptr, 0), "aclrtReserveMemAddress");
    holdings_.add([start = start_] { check(aclrtReleaseMemAddress(start), "aclrtReleaseMemAddress"); });
    auto* next = static_cast<std::byte*>(start_);
    for (const auto& piece : pieces_) {
      check(aclrtMapMem(next, piece->bytes, 0, piece->handle(), 0), "aclrtMapMem");
      holdings_.add([next] { check(aclrtUnmapMem(next), "aclrtUnmapMem"); });
      next += piece->bytes;
    }
  }

  [[nodiscard]] void* data() const noexcept { return start_; }

 private:
  std::vector<std::shared_ptr<Physical>> pieces_;
  Holdings holdings_;
  void* start_ = nullptr;
};

}  // namespace ascend::detail

template <>
struct Sharing<Ascend> {
  using Buffer = ascend::detail::IpcBuffer;
  using Physical = ascend::detail::Physical;
  using Mapping = ascend::detail::Mapping;
};

static_assert(SharesMemory<Ascend>);

}  // namespace cannpp::inline CANNPP_ABI
