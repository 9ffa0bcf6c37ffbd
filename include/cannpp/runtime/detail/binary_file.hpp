#pragma once

#include <cannpp/core/error.hpp>

#include <elf.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

namespace cannpp::inline CANNPP_ABI::detail {

/// Refuses a 64-bit ELF file that ends before its tables or segments do; every backend's compiler writes that
/// format. A loader that maps such a file dies of SIGBUS. Any other fault is the loader's to find.
inline void check_not_truncated(std::ifstream& file, std::uint64_t size, const std::string& path) {
  const auto require_inside = [&](std::uint64_t offset, std::uint64_t bytes) {
    if (bytes == 0 || (offset <= size && bytes <= size - offset)) return;
    refuse("{} is truncated: it has {} bytes, but refers to {} at offset {}", path, size, bytes, offset);
  };
  Elf64_Ehdr header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] == ELFCLASS32) return;
  require_inside(0, sizeof header);
  require_inside(header.e_shoff, std::uint64_t{header.e_shnum} * header.e_shentsize);
  require_inside(header.e_phoff, std::uint64_t{header.e_phnum} * sizeof(Elf64_Phdr));
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (unsigned index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment{};
    file.read(reinterpret_cast<char*>(&segment), sizeof segment);
    require_inside(segment.p_offset, segment.p_filesz);
  }
}

/// The absolute path of a file that is safe to give to a loader, which then searches nowhere else.
inline std::string checked_binary_path(const std::filesystem::path& given) {
  const std::string& text = given.native();
  if (text.find('\0') != std::string::npos) refuse("the path {:?} has a null character", text);
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical(given, error);
  if (error) refuse("cannot read {}: {}", text, error.message());
  const std::uint64_t size = std::filesystem::file_size(path, error);
  if (error) refuse("{} is not a regular file", text);
  if (size == 0) refuse("{} is empty", text);
  std::ifstream file{path, std::ios::binary};
  if (!file) refuse("cannot read {}: {}", text, std::generic_category().message(errno));
  check_not_truncated(file, size, text);
  return path.native();
}

}  // namespace cannpp::inline CANNPP_ABI::detail
