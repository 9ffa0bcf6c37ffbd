#pragma once

#include <cannpp/backend/ascend/call.hpp>
#include <cannpp/backend/ascend/program.hpp>

#include <dlfcn.h>

#include <concepts>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

/// An operator of the custom package. All its arguments are tensors.
class CustomOperator {
 public:
  CustomOperator(std::string name, void* phase_one, void* phase_two) noexcept
      : name_{std::move(name)}, phase_one_{phase_one}, phase_two_{phase_two} {}

  template <class... Tensors>
  void add_to(Program& program, const Tensors&... tensors) const {
    using PhaseOne = aclnnStatus (*)(TensorParameter<Tensors>..., std::uint64_t*, aclOpExecutor**);
    program.add(name_, reinterpret_cast<PhaseOne>(phase_one_), reinterpret_cast<PhaseTwo>(phase_two_),
                Reuse::pinned, tensors...);
  }

  /// The verdict of a trial on the device, which runs until it has once come to one. Thread-safe.
  bool passes(const std::predicate auto& trial) const {
    const std::lock_guard lock{mutex_};
    if (!verdict_) verdict_ = trial();
    return *verdict_;
  }

 private:
  template <class>
  using TensorParameter = const aclTensor*;

  std::string name_;
  void* phase_one_;
  void* phase_two_;
  mutable std::mutex mutex_;
  mutable std::optional<bool> verdict_;
};

/// The custom operators that were installed when a device was opened. Their libraries stay loaded for good,
/// since CANN keeps pointers into them.
class CustomPackage {
 public:
  CustomPackage() : paths_{library_paths()} {}

  /// By its plain name, such as "ComplexMul". Null if no package has it. Thread-safe.
  const CustomOperator* find(std::string_view name) {
    const std::lock_guard lock{mutex_};
    auto known = operators_.find(name);
    if (known == operators_.end()) {
      known = operators_.try_emplace(std::string{name}).first;
      load(name, known->second);
    }
    return known->second ? &*known->second : nullptr;
  }

 private:
  static constexpr std::string_view library_name = "libcust_opapi.so";

  static std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  }

  /// In the order in which CANN looks for the kernels, and last on the loader's path.
  static std::vector<std::string> library_paths() {
    std::vector<std::string> paths;
    const auto add_each = [&](const std::string& parent, const std::string& list, char separator) {
      std::istringstream folders{list};
      for (std::string folder; std::getline(folders, folder, separator);) {
        if (!folder.empty()) paths.push_back(fmt::format("{}{}/op_api/lib/{}", parent, folder, library_name));
      }
    };
    add_each("", variable("ASCEND_CUSTOM_OPP_PATH"), ':');
    if (const std::string root = variable("ASCEND_OPP_PATH"); !root.empty()) {
      constexpr std::string_view key = "load_priority=";
      std::ifstream config{root + "/vendors/config.ini"};
      for (std::string line; config >> line;) {
        if (line.starts_with(key)) add_each(root + "/vendors/", line.substr(key.size()), ',');
      }
    }
    paths.emplace_back(library_name);
    return paths;
  }

  /// dlsym also searches what the library links, where a stock operator may have the same name.
  static void* own_symbol(void* library, const std::string& name) {
    void* const symbol = dlsym(library, name.c_str());
    Dl_info home{};
    const bool own = symbol != nullptr && dladdr(symbol, &home) != 0 &&
                     std::string_view{home.dli_fname}.ends_with(library_name);
    return own ? symbol : nullptr;
  }

  void load(std::string_view name, std::optional<CustomOperator>& found) const {
    for (const std::string& path : paths_) {
      void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (library == nullptr) continue;
      for (const std::string_view suffix : {"", "Og"}) {
        const std::string symbol = fmt::format("aclnn{}{}", name, suffix);
        void* const phase_one = own_symbol(library, symbol + "GetWorkspaceSize");
        void* const phase_two = own_symbol(library, symbol);
        if (phase_one == nullptr || phase_two == nullptr) continue;
        found.emplace(symbol, phase_one, phase_two);
        return;
      }
    }
  }

  const std::vector<std::string> paths_;
  std::mutex mutex_;
  std::map<std::string, std::optional<CustomOperator>, std::less<>> operators_;
};

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
