#pragma once

#include <cannpp/backend/cpu/backend.hpp>
#include <cannpp/backend/cpu/kernel_export.hpp>
#include <cannpp/backend/cpu/kernel_run.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/kernel_binary.hpp>

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {
namespace cpu::detail {

class ExportedRun final : public KernelRun {
 public:
  ExportedRun(const KernelCall<Cpu>& call, const KernelExport& kernel, std::shared_ptr<const void> binary)
      : KernelRun{call}, binary_{std::move(binary)}, kernel_{kernel} {
    std::size_t bytes = 0;
    for (const KernelArgument& argument : arguments)
      bytes += argument.parameter.is_pointer() ? 0 : argument.bytes;
    values_.resize(bytes);
    std::byte* next = values_.data();
    for (KernelArgument& argument : arguments) {
      if (argument.parameter.is_pointer()) continue;
      const auto* const value = static_cast<const std::byte*>(std::exchange(argument.data, next));
      next = std::copy_n(value, argument.bytes, next);
    }
  }

 private:
  void run(Block first, std::size_t end, const KernelArgument* given) const override {
    try {
      kernel_.run(first, end, given);
    } catch (...) {
      // The exception's own code and type may be unloaded before the failure is reported.
      const Error cause = cannpp::detail::current_error();
      throw Error{cause.what(), cause.code()};
    }
  }

  std::shared_ptr<const void> binary_;
  const KernelExport& kernel_;
  std::vector<std::byte> values_;
};

/// Such as "(float32, const float32*, uint32)".
inline std::string describe(std::span<const KernelParameter> signature) {
  constexpr std::array<std::string_view, 7> kinds{"struct", "bool",   "int",    "uint",
                                                  "float",  "bfloat", "complex"};
  std::string text;
  for (const KernelParameter& parameter : signature) {
    text += fmt::format("{}{}{}{}{}", text.empty() ? "" : ", ",
                        parameter.role == KernelParameter::Role::read ? "const " : "",
                        kinds.at(static_cast<std::size_t>(parameter.type.kind)), 8 * parameter.type.size,
                        parameter.is_pointer() ? "*" : "");
  }
  return fmt::format("({})", text);
}

/// A spelling of an absolute path under which dlopen gives the file that is there now.
///
/// dlopen goes by the name first and by the inode second, so a file that was rebuilt while its predecessor is
/// still loaded needs a new name. The inode's bits, as steps that lead nowhere, make one.
inline std::string dlopen_spelling(const std::string& path) {
  for (const char* token : {"${", "$ORIGIN", "$LIB", "$PLATFORM"}) {
    if (path.find(token) != std::string::npos)
      refuse("cannot load {}: dlopen would expand its {}", path, token);
  }
  void* const loaded = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (loaded == nullptr) return path;
  ::dlclose(loaded);
  struct ::stat file{};
  ::stat(path.c_str(), &file);
  std::string steps;
  for (auto bits = file.st_ino; bits != 0; bits /= 2) steps += bits % 2 == 0 ? "/." : "//.";
  return steps + path;
}

}  // namespace cpu::detail

/// A shared object whose kernels CANNPP_EXPORT_KERNEL lists.
template <>
class KernelModule<Cpu> {
 public:
  static constexpr std::size_t max_blocks = cpu::max_kernel_blocks;
  static constexpr bool blocks_take_turns = true;

  struct Function {
    const cpu::KernelExport* kernel;

    [[nodiscard]] const cpu::KernelExport* native() const noexcept { return kernel; }
    static std::size_t blocks_for(CoreCount cores) noexcept { return cores.vector_cores; }

    std::shared_ptr<const void> launch(const KernelCall<Cpu>& call, const LaunchGrid& /*grid*/,
                                       std::shared_ptr<const void> binary) const {
      auto run = std::make_shared<cpu::detail::ExportedRun>(call, *kernel, std::move(binary));
      run->submit_to(*call.stream);
      return run;
    }
  };

  explicit KernelModule(const std::string& path)
      : path_{path}, library_{::dlopen(cpu::detail::dlopen_spelling(path).c_str(), RTLD_NOW | RTLD_LOCAL)} {
    if (!library_) refuse("cannot load {} as a shared object: {}", path, std::string_view{::dlerror()});
  }

  [[nodiscard]] void* native() const noexcept { return library_.get(); }

  [[nodiscard]] Function find(const std::string& name, std::span<const KernelParameter> signature) const {
    const auto* kernel =
        static_cast<const cpu::KernelExport*>(::dlsym(native(), ("cannpp_kernel_" + name).c_str()));
    if (kernel == nullptr)
      refuse("{} has no kernel {}: it lacks CANNPP_EXPORT_KERNEL({})", path_, name, name);
    if (kernel->format != cpu::KernelExport::current_format) {
      refuse("{} in {} was built with another version of cannpp", name, path_);
    }
    if (!std::ranges::equal(kernel->signature, signature)) {
      refuse("{} in {} takes {}, not {}", name, path_, cpu::detail::describe(kernel->signature),
             cpu::detail::describe(signature));
    }
    return {kernel};
  }

 private:
  struct Close {
    void operator()(void* library) const noexcept { ::dlclose(library); }
  };

  std::string path_;
  std::unique_ptr<void, Close> library_;
};

static_assert(LoadsKernels<Cpu>);

}  // namespace cannpp::inline CANNPP_ABI
