#include "segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>

#include "runtime.hpp"

namespace cann_double {
namespace {

constexpr int driver_refusal = 507899;

// As in a container, the number that the driver knows a process by is not getpid().
std::int32_t bare_tgid() { return ::getpid() + (1 << 22); }

// A name is a process, a descriptor and a serial number.
constexpr int name_field_bits = 21;
constexpr std::uint64_t name_field_mask = (1 << name_field_bits) - 1;

std::string file_label(std::uint64_t name) { return "cann_double_" + std::to_string(name & name_field_mask); }

std::atomic<int> segment_count = 0;

}  // namespace

Segment::Segment(Use use, std::size_t bytes, int device) {
  static std::atomic<std::uint64_t> last_serial = 0;
  require(bytes <= memory_capacity, ACL_ERROR_RT_MEMORY_ALLOCATION, "out of memory");
  const std::uint64_t serial = ++last_serial & name_field_mask;
  file_ = ::memfd_create(file_label(serial).c_str(), MFD_CLOEXEC);
  forbid(::ftruncate(file_, static_cast<off_t>(header_bytes + bytes)) != 0,
         "the double has run out of files");
  name_ = (static_cast<std::uint64_t>(::getpid()) << name_field_bits | static_cast<std::uint64_t>(file_))
              << name_field_bits |
          serial;
  map_file(header_bytes + bytes);
  header_->use = use;
  header_->device = device;
  header_->bytes = bytes;
  std::memset(contents(), 0xFF, std::min<std::size_t>(bytes, header_bytes));
}

Segment::Segment(Use use, std::uint64_t name) : name_{name}, imported_{true} {
  const auto maker = static_cast<pid_t>(name >> 2 * name_field_bits);
  require(maker != ::getpid(), driver_refusal, "a process cannot import what it has exported");
  const std::string path =
      "/proc/" + std::to_string(maker) + "/fd/" + std::to_string(name >> name_field_bits & name_field_mask);
  std::error_code unreadable;
  if (std::filesystem::read_symlink(path, unreadable) == "/memfd:" + file_label(name) + " (deleted)") {
    file_ = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  }
  require(file_ >= 0, driver_refusal, "the driver knows no such name");
  map_file(static_cast<std::size_t>(::lseek(file_, 0, SEEK_END)));
  const bool known = published() && header_->use == use;
  const bool allowed = header_->open_to_all || std::ranges::count(header_->allowed, bare_tgid(),
                                                                  [](auto& id) { return id.load(); }) > 0;
  if (!known || !allowed) unmap_file();
  require(known, driver_refusal, "the driver knows no such name");
  require(allowed, driver_refusal, "the process is not on the list");
}

Segment::~Segment() { unmap_file(); }

void Segment::map_file(std::size_t bytes) {
  void* const start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  forbid(start == MAP_FAILED, "the double has run out of addresses");
  header_ = static_cast<Header*>(start);
  ++segment_count;
}

void Segment::unmap_file() {
  ::munmap(header_, header_bytes + bytes());
  ::close(file_);
  --segment_count;
}

void Segment::map_at(void* start) const {
  forbid(::mmap(start, bytes(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file_, header_bytes) != start,
         "the double has run out of addresses");
}

std::uint64_t Segment::publish(std::uint64_t flags, std::uint64_t no_list) {
  require(flags == 0 || flags == no_list, ACL_ERROR_RT_PARAM_INVALID, "the flags are unknown");
  require(!imported_ && !published(), driver_refusal, "it is shared already");
  header_->open_to_all = flags == no_list;
  header_->published = true;
  return name_;
}

void Segment::publish_as_key(std::uint64_t flags, std::uint64_t no_list, char* key, std::size_t length) {
  require(key != nullptr && length >= 65, ACL_ERROR_RT_PARAM_INVALID, "a key needs 65 bytes");
  std::string text = std::to_string(publish(flags, no_list));
  text.insert(0, 64 - text.size(), '0');
  std::memcpy(key, text.c_str(), 65);
}

std::uint64_t Segment::name_in(const char* key) {
  require(key != nullptr, ACL_ERROR_INVALID_PARAM, "the key is null");
  return std::strtoull(key, nullptr, 10);
}

void Segment::allow(const std::int32_t* processes, std::size_t count) {
  require(processes != nullptr && count > 0, ACL_ERROR_RT_PARAM_INVALID, "the list is empty");
  require(!imported_ && published(), driver_refusal, "this process has not exported it");
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t place = header_->allowed_count++;
    require(place < header_->allowed.size(), driver_refusal, "the list is full");
    header_->allowed[place] = processes[index];
  }
}

void Segment::withdraw() { header_->published = false; }

int Segment::live() { return segment_count; }

}  // namespace cann_double

aclError aclrtDeviceGetBareTgid(int32_t* process) {
  return cann_double::call(__func__, [&] { cann_double::result(process) = cann_double::bare_tgid(); });
}
