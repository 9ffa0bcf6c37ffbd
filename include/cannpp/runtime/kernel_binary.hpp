#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/kernel_signature.hpp>
#include <cannpp/core/process_local.hpp>
#include <cannpp/runtime/detail/binary_file.hpp>
#include <cannpp/runtime/detail/internals.hpp>
#include <cannpp/runtime/detail/kernel_launch.hpp>
#include <cannpp/runtime/device.hpp>
#include <cannpp/runtime/kernel_memory.hpp>
#include <cannpp/runtime/stream.hpp>

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// How many blocks a kernel runs as. The other two fields are Cuda's; elsewhere a block is one core.
struct LaunchGrid {
  detail::Count blocks;
  detail::Count threads = 1;
  detail::Count shared_bytes = 0;
};

/// A binary file that is loaded on a device of B. A backend specialises it.
template <class B>
class KernelModule;

/// A backend that runs kernels from binary files.
///
/// A module loads from an absolute path, and is destroyed only when none of its work is in flight. `find`
/// refuses a signature that it can tell is wrong. `launch` gets a share of the module, and returns it or
/// an object that holds it; the front end keeps that until the work has ended. The device is bound
/// throughout, and any thread may call.
template <class B>
concept LoadsKernels =
    Backend<B> && std::constructible_from<KernelModule<B>, const std::string&> &&
    requires(const KernelModule<B>& binary, const typename KernelModule<B>::Function& function,
             const std::string& name, std::span<const KernelParameter> signature, const KernelCall<B>& call,
             const LaunchGrid& grid, std::shared_ptr<const void> share) {
      { KernelModule<B>::max_blocks } -> std::convertible_to<std::size_t>;
      // Whether any number of blocks keeps to `call.cores`. If not, each block takes a core if one is free.
      { KernelModule<B>::blocks_take_turns } -> std::convertible_to<bool>;
      binary.native();
      { binary.find(name, signature) } -> std::same_as<typename KernelModule<B>::Function>;
      function.native();
      { function.blocks_for(call.cores) } -> std::same_as<std::size_t>;
      { function.launch(call, grid, share) } -> std::same_as<std::shared_ptr<const void>>;
    };

namespace detail {

/// The handles' share of a loaded binary. Work on the device's own streams shares the module alone, since the
/// device holds that work and would never close.
template <Backend B>
struct LoadedBinary {
  LoadedBinary(DevicePtr<B> home, const std::string& path)
      : device{std::move(home)}, binary{new KernelModule<B>{path}, Unload{*device}} {}

  struct Unload {
    DeviceState<B>& device;

    void operator()(const KernelModule<B>* loaded) const noexcept {
      device.clean_up("~KernelBinary", [&] { delete loaded; });
    }
  };

  const DevicePtr<B> device;
  const std::shared_ptr<const KernelModule<B>> binary;
};

/// A copy of a kernel's name that lasts as long as a literal, since reports outlive the kernel.
inline std::string_view lasting_name(const std::string& name) {
  struct Names {
    std::mutex mutex;
    std::set<std::string> all;
  };
  auto& [mutex, all] = ProcessLocal<Names>::get().value;
  const std::lock_guard lock{mutex};
  return *all.insert(name).first;
}

template <class Parameter, class B>
using ArgumentFor = std::conditional_t<std::is_pointer_v<Parameter>,
                                       KernelMemory<std::remove_pointer_t<Parameter>, B>, Parameter>;

}  // namespace detail

/// A kernel in a binary, which it keeps loaded. Copyable; threads may share it.
template <LoadsKernels B, KernelParameterType... Parameters>
class KernelFunction {
 public:
  /// Asynchronous. A `const T*` takes `reading`, a `T*` takes `writing` or `updating`, and any other
  /// parameter takes a value, which is copied. No blocks are a no-op.
  void launch(const Stream<B>& stream, const LaunchGrid& grid,
              const detail::ArgumentFor<Parameters, B>&... arguments, Where where = Where::current()) const {
    const CallSite site{name_, where};
    on_stream(stream, site, [&](const detail::StreamLease<B>& lease) {
      const CoreCount cores = lease.device->cores(lease.stream);
      const std::size_t blocks = detail::checked_count("blocks", grid.blocks, 0, KernelModule<B>::max_blocks);
      if constexpr (!KernelModule<B>::blocks_take_turns) check_within_limit(blocks, cores);
      detail::KernelLaunch<B, sizeof...(Parameters)>{arguments...}.submit(
          lease, site, blocks, cores,
          [&](const KernelCall<B>& call) { return function_.launch(call, grid, share_for(lease)); });
    });
  }

  /// The number of blocks that fills the cores which the stream's limit allows this kernel.
  [[nodiscard]] std::size_t blocks_for(const Stream<B>& stream, Where where = Where::current()) const {
    return on_stream(stream, {name_, where}, [&](const detail::StreamLease<B>& lease) {
      return function_.blocks_for(lease.device->cores(lease.stream));
    });
  }

  [[nodiscard]] auto native(Where where = Where::current()) const {
    detail::Internals::of(*this, "kernel", {name_, where});
    return function_.native();
  }

 private:
  friend detail::Internals;

  KernelFunction(std::shared_ptr<const detail::LoadedBinary<B>> loaded, const std::string& name)
      : state_{std::move(loaded)},
        function_{state_->binary->find(name, kernel_signature<Parameters...>)},
        name_{detail::lasting_name(name)} {}

  decltype(auto) on_stream(const Stream<B>& stream, const CallSite& site, const auto& body) const {
    const detail::StreamLease<B>& lease = *detail::Internals::of(stream, "stream", site);
    const auto& home = *detail::Internals::of(*this, "kernel", site)->device;
    return lease.device->call(site, [&] {
      home.require_same("the kernel", *lease.device);
      return body(lease);
    });
  }

  /// Another library's stream does not end with the binary's device, which must be open to unload it.
  [[nodiscard]] std::shared_ptr<const void> share_for(const detail::StreamLease<B>& lease) const noexcept {
    if (lease.device == state_->device) return state_->binary;
    return state_;
  }

  /// Launching fewer blocks than were asked for would change the result.
  void check_within_limit(std::size_t blocks, CoreCount cores) const {
    const std::size_t allowed = function_.blocks_for(cores);
    if (blocks <= allowed || allowed >= function_.blocks_for(state_->device->properties.cores)) return;
    refuse("{} blocks would exceed the core limit, which allows {}; see blocks_for", blocks, allowed);
  }

  std::shared_ptr<const detail::LoadedBinary<B>> state_;
  typename KernelModule<B>::Function function_;
  std::string_view name_;
};

/// A file of kernels, loaded on one device. Copyable; threads may share it. It is unloaded once its handles,
/// its functions and their work are gone, and destroying it never waits.
template <LoadsKernels B>
class KernelBinary {
 public:
  KernelBinary(const Device<B>& device, const std::filesystem::path& file, Where where = Where::current()) {
    const CallSite site{"KernelBinary", where};
    const auto& home = detail::Internals::home(device, site);
    home->call(site, [&] {
      state_ = std::make_shared<detail::LoadedBinary<B>>(home, detail::checked_binary_path(file));
    });
  }

  /// The kernel of that name, which takes `Parameters`.
  template <KernelParameterType... Parameters>
  [[nodiscard]] KernelFunction<B, Parameters...> function(const std::string& name,
                                                          Where where = Where::current()) const {
    const CallSite site{"KernelBinary::function", where};
    return detail::Internals::of(*this, "binary", site)->device->call(site, [&] {
      if (name.find('\0') != std::string::npos) refuse("the name {:?} has a null character", name);
      return detail::Internals::make<KernelFunction<B, Parameters...>>(state_, name);
    });
  }

  [[nodiscard]] auto native(Where where = Where::current()) const {
    return detail::Internals::of(*this, "binary", {"KernelBinary::native", where})->binary->native();
  }

 private:
  friend detail::Internals;

  std::shared_ptr<const detail::LoadedBinary<B>> state_;
};

}  // namespace cannpp::inline CANNPP_ABI
