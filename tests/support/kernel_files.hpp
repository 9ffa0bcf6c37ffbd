#pragma once

// The binary of kernels that the build has made for this backend's tests, and altered copies of it.

#include "harness.hpp"

#include <cannpp/runtime/kernel_binary.hpp>

#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace cannpp::test::kernel {

inline std::string binary_path() {
#ifdef KERNEL_BINARY
  return KERNEL_BINARY;
#else
  SKIP("no binary of kernels is built for this backend");
  return {};
#endif
}

inline std::string binary_contents() {
  std::ostringstream contents;
  contents << std::ifstream{binary_path(), std::ios::binary}.rdbuf();
  return contents.str();
}

/// y += scale·x + shift, with parameters that each backend pads in its own way.
template <LoadsKernels B>
auto mix_of(const KernelBinary<B>& binary) {
  return binary.template function<float, std::uint8_t, std::uint16_t, const float*, float*>("mix");
}

/// Whether the process has the file loaded, which tells nothing about a real accelerator.
inline bool is_mapped(const std::string& path) {
  void* const library = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) ::dlclose(library);
  return library != nullptr;
}

class ScratchFolder {
 public:
  // Not REQUIRE, which inside a class sends nvcc 13.0 into an endless loop.
  ScratchFolder() {
    if (::mkdtemp(path_.data()) == nullptr) refuse("cannot make {}", path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] const std::string& path() const noexcept { return path_; }

  /// A new file, as a linker makes one, even if the name is taken.
  std::string write(const std::string& name, const std::string& contents) const {
    std::string file = path_ + "/" + name;
    std::filesystem::remove(file);
    std::ofstream{file, std::ios::binary} << contents;
    return file;
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "cannpp-kernels-XXXXXX";
};

}  // namespace cannpp::test::kernel
