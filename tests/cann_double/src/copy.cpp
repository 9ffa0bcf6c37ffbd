// Copies and memset, with the rules in which the releases differ.
#include <cstring>

#include "cann_double.hpp"
#include "memory.hpp"
#include "pinning.hpp"
#include "runtime.hpp"

namespace cann_double {
namespace {

struct Transfer {
  void* to;
  const void* from;
  std::size_t bytes;
  Space to_space = space_of(to);
  Space from_space = space_of(from);
  int device = current_context().device;
  bool may_cross_devices = to_space == from_space && peers_are_linked();

  int end_device(const void* end) const { return may_cross_devices ? device_of(end, device) : device; }

  bool is_remote() const {
    return is_imported_from_another_device(to) || is_imported_from_another_device(from);
  }

  void operator()() const {
    const auto target = reach(to, bytes, to_space, end_device(to));
    const auto source = reach(from, bytes, from_space, end_device(from));
    forbid(target.get() < source.get() + bytes && source.get() < target.get() + bytes,
           "a copy overlaps itself");
    std::memcpy(target.get(), source.get(), bytes);
  }

  void check(aclrtMemcpyKind kind) const {
    require(to != nullptr && from != nullptr, ACL_ERROR_INVALID_PARAM, "an address is null");
    const int direction = (to_space == Space::device ? 1 : 0) + (from_space == Space::device ? 2 : 0);
    require(kind == direction, ACL_ERROR_RT_PARAM_INVALID, "the kind does not match the addresses");
    require(kind == ACL_MEMCPY_DEVICE_TO_DEVICE || !is_remote(), ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "a host copy with a buffer imported from another device");
  }

  /// With pageable memory the asynchronous calls wait for the stream and then copy.
  void submit_to(Stream& stream) const {
    if (to_space != Space::pageable && from_space != Space::pageable) return stream.submit(*this);
    if (const void* const host = to_space == Space::pageable ? to : from; is_registered(host)) {
      return stream.submit([host, copy = *this] {
        require_registered(host, copy.bytes);
        copy();
      });
    }
    stream.synchronize();
    (*this)();
  }
};

/// False if there is nothing to do.
bool check_size(std::size_t bytes, std::size_t room) {
  require(bytes <= room, ACL_ERROR_RT_PARAM_INVALID, "the count is above the destination's size");
  require(bytes > 0 || release() >= Release::v9_1, ACL_ERROR_RT_PARAM_INVALID, "the count is 0");
  return bytes > 0;
}

}  // namespace
}  // namespace cann_double

using namespace cann_double;

aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes, aclrtMemcpyKind kind) {
  return call(__func__, [&] {
    if (!check_size(bytes, room)) return;
    const Transfer transfer{to, from, bytes};
    transfer.check(kind);
    require(!transfer.is_remote(), ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "aclrtMemcpy with a buffer imported from another device");
    transfer();
  });
}

aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes, aclrtMemcpyKind kind,
                          aclrtStream stream) {
  return call(__func__, [&] {
    if (!check_size(bytes, room)) return;
    const Transfer transfer{to, from, bytes};
    transfer.check(kind);
    require(kind != ACL_MEMCPY_HOST_TO_HOST, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "host to host is not supported");
    forbid(release() < Release::v9_1 && !(is_aligned(to, 64) && is_aligned(from, 64)),
           "aclrtMemcpyAsync needs 64-byte alignment before 9.1");
    transfer.submit_to(*own_stream(stream));
  });
}

aclError aclrtMemcpy2dAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                            size_t height, aclrtMemcpyKind kind, aclrtStream stream) {
  return call(__func__, [&] {
    require(width > 0 && height > 0 && width <= to_pitch && width <= from_pitch, ACL_ERROR_INVALID_PARAM,
            "the matrix is empty, or wider than a pitch");
    require(width <= 5'000'000 && height <= 5'242'880, ACL_ERROR_RT_PARAM_INVALID, "the matrix is too large");
    const bool on_device = kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
    require(kind != ACL_MEMCPY_HOST_TO_HOST && (!on_device || release() > Release::v8_5),
            ACL_ERROR_INVALID_PARAM, "this direction is not supported");
    for (std::size_t row = 0; row < height; ++row) {
      const Transfer transfer{static_cast<char*>(to) + row * to_pitch,
                              static_cast<const char*>(from) + row * from_pitch, width};
      transfer.check(kind);
      transfer.submit_to(*own_stream(stream));
    }
  });
}

aclError aclrtMemset(void* to, size_t room, int32_t value, size_t bytes) {
  return call(__func__, [&] {
    if (!check_size(bytes, room)) return;
    forbid(space_of(to) == Space::pageable, "aclrtMemset on memory that CANN did not allocate");
    std::memset(reach(to, bytes, space_of(to), current_context().device).get(), value, bytes);
  });
}

aclError aclrtMemsetAsync(void* to, size_t room, int32_t value, size_t bytes, aclrtStream stream) {
  return call(__func__, [&] {
    if (!check_size(bytes, room)) return;
    const Space space = space_of(to);
    forbid(space == Space::pageable, "aclrtMemsetAsync on memory that CANN did not allocate");
    own_stream(stream)->submit([=, device = current_context().device] {
      std::memset(reach(to, bytes, space, device).get(), value, bytes);
    });
  });
}
