// Physical memory, reserved addresses, and the mappings between them.
#include <sys/mman.h>

#include <map>

#include "handles.hpp"
#include "memory.hpp"
#include "runtime.hpp"
#include "segment.hpp"

namespace cann_double {
namespace {

struct PhysicalHandle {
  static constexpr const char* kind = "a handle of physical memory";

  std::shared_ptr<Segment> segment;
  int device;
};

/// A range of the host's addresses stands behind the device's, so that work can run across its pieces.
struct Reservation {
  explicit Reservation(std::size_t size)
      : bytes{size},
        host{static_cast<std::byte*>(::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))} {
    require(host != MAP_FAILED, ACL_ERROR_RT_MEMORY_ALLOCATION, "out of addresses");
  }

  ~Reservation() { ::munmap(host, bytes); }

  /// How many bytes of a stretch are mapped.
  std::size_t mapped(std::size_t offset, std::size_t count) const {
    std::size_t total = 0;
    for (const auto& [start, piece] : pieces) {
      const std::size_t first = std::max(start, offset);
      total += std::max(first, std::min(start + piece->bytes(), offset + count)) - first;
    }
    return total;
  }

  const std::size_t bytes;
  std::byte* const host;
  std::map<std::size_t, std::shared_ptr<Segment>> pieces;  // by offset
};

struct Reservations {
  /// The one that holds `address`, and the offset in it.
  std::pair<Reservation&, std::size_t> at(const void* address) {
    const auto number = reinterpret_cast<std::uintptr_t>(address);
    const auto found = by_start.lower_bound(number);
    require(found != by_start.end() && number - found->first < found->second->bytes,
            ACL_ERROR_RT_PARAM_INVALID, "the address is not reserved");
    return {*found->second, number - found->first};
  }

  std::mutex mutex;
  std::map<std::uintptr_t, std::shared_ptr<Reservation>, std::greater<>> by_start;
};

template <class Body>
void with_reservations(Body body) {
  auto& all = immortal<Reservations>();
  const std::scoped_lock lock{all.mutex};
  body(all);
}

int device_in(const aclrtPhysicalMemProp* properties) {
  require(properties != nullptr && properties->memAttr == ACL_HBM_MEM_HUGE && properties->reserve == 0 &&
              properties->location.type == ACL_MEM_LOCATION_TYPE_DEVICE &&
              properties->location.id < device_count,
          ACL_ERROR_INVALID_PARAM, "the properties are not those of a device's huge pages");
  return static_cast<int>(properties->location.id);
}

std::shared_ptr<Segment> physical_named(std::uint64_t name) {
  for (const auto& handle : handles<PhysicalHandle>().all()) {
    if (handle->segment->name() == name) return handle->segment;
  }
  return nullptr;
}

}  // namespace
}  // namespace cann_double

using namespace cann_double;

aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp* properties,
                                          aclrtMemGranularityOptions /*option*/, size_t* granularity) {
  return call(__func__, [&] {
    device_in(properties);
    result(granularity) = huge_page_bytes;
  });
}

aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t bytes, const aclrtPhysicalMemProp* properties,
                             uint64_t flags) {
  return call(__func__, [&] {
    current_context();
    require(bytes > 0 && flags == 0, ACL_ERROR_INVALID_PARAM, "the size is 0, or the flags are not");
    const int device = device_in(properties);
    const PhysicalHandle made{std::make_shared<Segment>(Segment::Use::physical, bytes, device), device};
    result(handle) = handles<PhysicalHandle>().add(std::make_shared<PhysicalHandle>(made));
  });
}

aclError aclrtFreePhysical(aclrtDrvMemHandle handle) {
  return releasing_call(__func__, [&] {
    current_context();
    const auto segment = handles<PhysicalHandle>().remove(handle)->segment;
    if (!segment->imported()) segment->withdraw();
  });
}

aclError aclrtReserveMemAddress(void** start, size_t bytes, size_t alignment, void* wanted, uint64_t flags) {
  return call(__func__, [&] {
    require(bytes > 0 && alignment == 0 && wanted == nullptr && flags == 0, ACL_ERROR_INVALID_PARAM,
            "the size is 0, or a reserved argument is not");
    const auto range = std::make_shared<Reservation>(bytes);
    const auto check_use = [range](std::size_t offset, std::size_t count) {
      with_reservations([&](Reservations&) {
        forbid(range->mapped(offset, count) != count, "work reached addresses that are not mapped");
      });
    };
    result(start) = add_block({range, range->host}, bytes, {check_use});
    with_reservations(
        [&](Reservations& all) { all.by_start[reinterpret_cast<std::uintptr_t>(*start)] = range; });
  });
}

aclError aclrtReleaseMemAddress(void* start) {
  return releasing_call(__func__, [&] {
    with_reservations([&](Reservations& all) {
      const auto [range, offset] = all.at(start);
      forbid(offset != 0 || !range.pieces.empty(), "addresses released in part, or while they are mapped");
      all.by_start.erase(reinterpret_cast<std::uintptr_t>(start));
    });
    remove_block(start);
  });
}

aclError aclrtMapMem(void* start, size_t bytes, size_t offset, aclrtDrvMemHandle handle, uint64_t flags) {
  return call(__func__, [&] {
    const auto physical = handles<PhysicalHandle>().at(handle);
    const auto& segment = physical->segment;
    require(offset == 0 && flags == 0 && bytes == segment->bytes() && bytes % huge_page_bytes == 0,
            ACL_ERROR_INVALID_PARAM, "a mapping is all of its memory, in whole pages");
    forbid(physical->device != device_of(start, -1), "memory mapped on another device than its handle's");
    with_reservations([&](Reservations& all) {
      const auto [range, place] = all.at(start);
      require(place % huge_page_bytes == 0 && bytes <= range.bytes - place && range.mapped(place, bytes) == 0,
              ACL_ERROR_RT_PARAM_INVALID, "there is no room at that address");
      forbid(!range.pieces.empty() && range.pieces.begin()->second->imported() != segment->imported(),
             "one range holds both own and imported memory");
      segment->map_at(range.host + place);
      range.pieces[place] = segment;
    });
  });
}

aclError aclrtUnmapMem(void* start) {
  return releasing_call(__func__, [&] {
    current_context();
    with_reservations([&](Reservations& all) {
      const auto [range, place] = all.at(start);
      forbid(range.pieces.erase(place) == 0, "memory unmapped twice, or never mapped");
    });
  });
}

aclError aclrtMemExportToShareableHandle(aclrtDrvMemHandle handle, aclrtMemHandleType /*type*/,
                                         uint64_t flags, uint64_t* shareable) {
  return call(__func__, [&] {
    result(shareable) = handles<PhysicalHandle>().at(handle)->segment->publish(
        flags, ACL_RT_VMM_EXPORT_FLAG_DISABLE_PID_VALIDATION);
  });
}

aclError aclrtMemSetPidToShareableHandle(uint64_t shareable, int32_t* processes, size_t count) {
  return call(__func__, [&] {
    const auto segment = physical_named(shareable);
    require(segment != nullptr, ACL_ERROR_RT_PARAM_INVALID, "the handle is unknown");
    segment->allow(processes, count);
  });
}

aclError aclrtMemImportFromShareableHandle(uint64_t shareable, int32_t device, aclrtDrvMemHandle* handle) {
  return call(__func__, [&] {
    require(device >= 0 && device < device_count, ACL_ERROR_RT_INVALID_DEVICEID, "there is no such device");
    const PhysicalHandle opened{std::make_shared<Segment>(Segment::Use::physical, shareable), device};
    forbid(physical_named(shareable) != nullptr, "a handle imported twice in one process");
    require(device == opened.segment->device() || peers_are_linked(), ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "another device's memory needs peer access");
    result(handle) = handles<PhysicalHandle>().add(std::make_shared<PhysicalHandle>(opened));
  });
}
