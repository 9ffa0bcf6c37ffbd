#pragma once

#include <cannpp/core/error.hpp>

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace cannpp::inline CANNPP_ABI::detail {

[[noreturn, gnu::cold]] inline void refuse_path(std::string_view verb, const std::filesystem::path& path,
                                                const std::error_code& cause) {
  throw Error{fmt::format("cannot {} {:?}: {}", verb, path.native(), cause.message()), cause.value()};
}

/// A path that means the same after a change of the working directory.
inline std::filesystem::path absolute_path(const std::filesystem::path& path) {
  if (path.empty()) refuse("the path is empty");
  if (path.native().find('\0') != std::string::npos) refuse("the path {:?} has a null byte", path.native());
  std::error_code failure;
  std::filesystem::path absolute = std::filesystem::absolute(path, failure);
  if (failure) refuse_path("find", path, failure);
  return absolute;
}

/// A file that gets its name only when all of it is written. Until then it is a hidden one in the same
/// folder, which the destructor removes.
class WholeFile {
 public:
  explicit WholeFile(std::filesystem::path path) : path_{std::move(path)} {
    static std::atomic<std::uint64_t> drafts{0};
    do {
      draft_ = path_.parent_path() / fmt::format(".cannpp-{}-{}.partial", ::getpid(), drafts++);
      file_ = std::fopen(draft_.c_str(), "wxe");
    } while (file_ == nullptr && errno == EEXIST);
    check(file_ != nullptr);
  }

  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;

  ~WholeFile() {
    if (file_ != nullptr) std::fclose(file_);
    if (!draft_.empty()) std::remove(draft_.c_str());
  }

  void write(std::span<const std::byte> bytes) {
    check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
  }

  void write(std::string_view text) { write(std::as_bytes(std::span{text})); }

  void finish() {
    check(std::fclose(std::exchange(file_, nullptr)) == 0);
    check(std::rename(draft_.c_str(), path_.c_str()) == 0);
    draft_.clear();
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) refuse_path("write", path_, {errno, std::generic_category()});
  }

  std::filesystem::path path_;
  std::filesystem::path draft_;
  std::FILE* file_ = nullptr;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
