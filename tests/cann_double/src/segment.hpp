// What stands in for the driver between processes. A segment is a file in memory: a header with the allow
// list, then the contents. Its name says where another process finds it under /proc.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace cann_double {

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

class Segment {
 public:
  enum class Use { buffer, physical, notify };

  /// On `device`, with contents that are not zero.
  Segment(Use use, std::size_t bytes, int device);

  /// Refuses a name that is stale or this process's own, and a process that is not on the list.
  Segment(Use use, std::uint64_t name);

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  /// Returns the name. `flags` is 0, or `no_list` to open it to all.
  std::uint64_t publish(std::uint64_t flags, std::uint64_t no_list);
  void publish_as_key(std::uint64_t flags, std::uint64_t no_list, char* key, std::size_t length);
  static std::uint64_t name_in(const char* key);

  void allow(const std::int32_t* processes, std::size_t count);
  void withdraw();
  void map_at(void* start) const;

  bool published() const { return header_->published; }
  bool imported() const { return imported_; }
  std::uint64_t name() const { return name_; }
  int device() const { return header_->device; }
  std::size_t bytes() const { return header_->bytes; }
  std::byte* contents() const { return reinterpret_cast<std::byte*>(header_) + header_bytes; }

  /// In this process.
  static int live();

 private:
  static constexpr std::size_t header_bytes = 64 << 10;

  struct Header {
    Use use;
    int device;
    std::size_t bytes;
    std::atomic<bool> published;
    std::atomic<bool> open_to_all;
    std::atomic<std::size_t> allowed_count;
    std::array<std::atomic<std::int32_t>, 64> allowed;
  };

  void map_file(std::size_t bytes);
  void unmap_file();

  int file_ = -1;
  std::uint64_t name_ = 0;
  bool imported_ = false;
  Header* header_ = nullptr;
};

/// aclrtMalloc with ACL_MEM_MALLOC_HUGE_ONLY, the one policy whose memory is sure to be page-aligned.
void* allocate_exportable(std::size_t bytes);

/// False if the address did not come from there.
bool free_exportable(void* address);

}  // namespace cann_double
