#pragma once

#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/half.hpp>
#include <cannpp/observe/detail/whole_file.hpp>
#include <cannpp/observe/dump/dumped_tensor.hpp>

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace cannpp::inline CANNPP_ABI::detail {

/// NumPy's name for a type. One that it does not have is so many bytes of `void`.
inline std::string npy_type(ElementType type) {
  constexpr char order = std::endian::native == std::endian::little ? '<' : '>';
  const auto named = [&](char letter, std::size_t least, std::size_t most) {
    const bool exists = std::has_single_bit(type.size) && type.size >= least && type.size <= most;
    return fmt::format("{}{}{}", exists && type.size > 1 ? order : '|', exists ? letter : 'V', type.size);
  };
  switch (type.kind) {
    case ElementKind::boolean:
      return named('b', 1, 1);
    case ElementKind::signed_integer:
      return named('i', 1, 8);
    case ElementKind::unsigned_integer:
      return named('u', 1, 8);
    case ElementKind::ieee_float:
      return named('f', 2, sizeof(long double));
    case ElementKind::complex:
      return named('c', 8, 16);
    case ElementKind::brain_float:
    case ElementKind::opaque:
      break;
  }
  return fmt::format("|V{}", type.size);
}

/// Version 1.0 of the format, padded so that the data starts on a multiple of 64 bytes.
inline std::string npy_header(ElementType type, const Shape& shape) {
  constexpr std::size_t preamble = 10;
  std::string extents;
  for (const std::int64_t extent : shape) extents += fmt::format("{},", extent);
  const std::string dictionary =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({})}}", npy_type(type), extents);
  const std::size_t length = (preamble + dictionary.size() + 1 + 63) / 64 * 64 - preamble;
  return fmt::format("\x93NUMPY\x01{}{}{}{:<{}}\n", '\0', static_cast<char>(length % 256),
                     static_cast<char>(length / 256), dictionary, length - 1);
}

/// NumPy has no bfloat16, so that is written as float32, which holds each of its values exactly.
inline void write_npy(const std::filesystem::path& path, const DumpedTensor& tensor) {
  const bool widen = tensor.type == element_type<bfloat16>;
  WholeFile file{path};
  file.write(npy_header(widen ? element_type<float> : tensor.type, tensor.shape));
  if (!widen) file.write(tensor.bytes);
  for (auto left = widen ? tensor.values<bfloat16>() : std::span<const bfloat16>{}; !left.empty();) {
    std::array<float, 8192> wide;
    const std::size_t count = std::min(left.size(), wide.size());
    std::ranges::copy(left.first(count), wide.begin());
    file.write(std::as_bytes(std::span{wide}.first(count)));
    left = left.subspan(count);
  }
  file.finish();
}

/// A new folder for one dump's files. Since nobody else writes there, nothing is ever overwritten.
class NpyFolder {
 public:
  /// Makes `parent` if need be, and in it the next of run_0000, run_0001 and so on.
  explicit NpyFolder(const std::filesystem::path& parent) {
    const std::filesystem::path home = absolute_path(parent);
    std::error_code failure;
    create_directories(home, failure);
    if (failure) refuse_path("make the folder", parent, failure);
    // Another thread or process may be after the same number.
    for (std::uint64_t number = next_number(home);; ++number) {
      path_ = home / fmt::format("{}{:04}", prefix, number);
      if (::mkdir(path_.c_str(), 0777) == 0) return;
      if (errno != EEXIST) refuse_path("make the folder", path_, {errno, std::generic_category()});
    }
  }

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

  void write(const DumpedTensor& tensor) const {
    write_npy(path_ / fmt::format("{:06}.{}.{}{}.{}.npy", tensor.call, plain(tensor.op),
                                  tensor.output ? "out" : "in", tensor.position, plain(tensor.argument)),
              tensor);
  }

 private:
  static constexpr std::string_view prefix = "run_";

  static std::uint64_t next_number(const std::filesystem::path& home) {
    std::uint64_t next = 0;
    std::error_code failure;
    for (std::filesystem::directory_iterator entry{home, failure}, end; !failure && entry != end;
         entry.increment(failure)) {
      const std::string name = entry->path().filename();
      std::uint32_t number = 0;
      if (!name.starts_with(prefix)) continue;
      if (std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number).ec != std::errc{})
        continue;
      next = std::max(next, std::uint64_t{number} + 1);
    }
    if (failure) refuse_path("read the folder", home, failure);
    return next;
  }

  /// A part of a file's name: short, and without a dot, a slash or anything that a shell minds.
  static std::string plain(std::string_view name) {
    const auto foreign = [](char c) {
      return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9');
    };
    std::string part{name.substr(0, 80)};
    std::ranges::replace_if(part, foreign, '_');
    return part;
  }

  std::filesystem::path path_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
