#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/backend/os/descriptor.hpp>
#include <cannpp/backend/os/shared_file.hpp>
#include <cannpp/runtime/sharing/contract.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace cpu::detail {

/// Memory in a file that has no name, so the kernel frees it with the last process that has it.
class Pages : public os::SharedFile {
 public:
  Pages(Cpu& /*backend*/, std::size_t size) : SharedFile{make_file(size)}, bytes{size} {}

  Pages(Cpu& /*backend*/, const Invitation& invitation) : SharedFile{invitation}, bytes{invitation.bytes} {
    struct stat status{};
    os::check(::fstat(borrow().get(), &status), "fstat");
    if (std::cmp_not_equal(status.st_size, bytes)) cannpp::detail::Key::malformed();
  }

  static std::size_t granularity(Cpu& /*backend*/) noexcept {
    return static_cast<std::size_t>(::getpagesize());
  }

  const std::size_t bytes;

 private:
  static os::Descriptor make_file(std::size_t size) {
    // Past this limit, ftruncate would kill the process with SIGXFSZ.
    rlimit limit{};
    os::check(::getrlimit(RLIMIT_FSIZE, &limit), "getrlimit");
    if (size > limit.rlim_cur) {
      refuse("shared memory of {} bytes is a file, and RLIMIT_FSIZE allows only {}", size, limit.rlim_cur);
    }
    os::Descriptor file{"memfd_create",
                        [] { return ::memfd_create("cannpp", MFD_CLOEXEC | MFD_ALLOW_SEALING); }};
    // For the moments in which it is not parked.
    os::check(::fchmod(file.get(), 0), "fchmod");
    os::check(::ftruncate(file.get(), static_cast<off_t>(size)), "ftruncate");
    // A process that shrank it would crash the others.
    os::check(::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "fcntl");
    return file;
  }
};

/// Pages laid end to end, at addresses that a forked child does not have.
class Mapping {
 public:
  using Pieces = std::vector<std::shared_ptr<Pages>>;

  Mapping(Cpu& /*backend*/, Pieces pieces) : pieces_{std::move(pieces)} {
    std::size_t bytes = 0;
    for (const auto& piece : pieces_) bytes += piece->bytes;
    start_ = {map(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1), Unmap{bytes}};
    std::byte* next = start_.get();
    for (const auto& piece : pieces_) {
      next = map(next, piece->bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, piece->borrow().get());
      next += piece->bytes;
    }
  }

  [[nodiscard]] void* data() const noexcept { return start_.get(); }
  [[nodiscard]] const Pieces& pieces() const noexcept { return pieces_; }

  /// The piece that holds an address of this mapping.
  [[nodiscard]] Pages& piece_at(const void* address) const noexcept {
    auto offset = static_cast<std::size_t>(static_cast<const std::byte*>(address) - start_.get());
    auto piece = pieces_.begin();
    for (; offset >= (*piece)->bytes; ++piece) offset -= (*piece)->bytes;
    return **piece;
  }

 private:
  struct Unmap {
    void operator()(std::byte* start) const noexcept { ::munmap(start, bytes); }
    std::size_t bytes;
  };

  static std::byte* map(void* where, std::size_t bytes, int protection, int flags, int file) {
    const os::NoFork guard;
    void* const start = ::mmap(where, bytes, protection, flags, file, 0);
    if (start == MAP_FAILED) os::throw_errno("mmap");
    if (file >= 0) os::check(::madvise(start, bytes, MADV_DONTFORK), "madvise");
    return static_cast<std::byte*>(start);
  }

  Pieces pieces_;
  std::unique_ptr<std::byte, Unmap> start_{nullptr, Unmap{0}};
};

using SharedPages = cannpp::detail::MappedBuffer<Pages, Mapping>;

}  // namespace cpu::detail

template <>
struct Sharing<Cpu> {
  using Buffer = cpu::detail::SharedPages;
  using Physical = cpu::detail::Pages;
  using Mapping = cpu::detail::Mapping;
};

template <>
struct Processes<Cpu> {
  static ProcessId own_id() noexcept { return ::getpid(); }
};

static_assert(SharesMemory<Cpu>);

}  // namespace cannpp::inline CANNPP_ABI
