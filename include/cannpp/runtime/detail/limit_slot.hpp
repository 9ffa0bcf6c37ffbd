#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/core/res_limit.hpp>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// The limit set on one device or stream, and the scopes open on it. Thread-safe; reading takes no lock.
class LimitSlot {
 public:
  /// The native runtime's copy of the limit. Both functions are empty where it keeps none.
  struct Mirror {
    std::function<ResLimit()> read;
    std::function<void(const ResLimit&)> write;
  };

  LimitSlot(CoreCount hardware, Mirror mirror) : hardware_{hardware}, mirror_{std::move(mirror)} {}

  /// The cores left once this limit is laid over `outer`.
  [[nodiscard]] CoreCount over(CoreCount outer) const {
    if (mirror_.read) outer = outer.under(mirror_.read());
    return outer.under(own());
  }

  void set(const ResLimit& request) {
    const std::lock_guard lock{mutex_};
    store(with(request, current()));
  }

  void reset() {
    const std::lock_guard lock{mutex_};
    store({});
  }

  /// Drops the limit without a native call, for a stream that is gone.
  void forget() noexcept { own_ = Packed{}; }

  void open_scope(const void* scope, const ResLimit& request) {
    const std::lock_guard lock{mutex_};
    const Setting before = current();
    store(with(request, before));
    scopes_.push_back({scope, before});
  }

  void close_scope(const void* scope) {
    const std::lock_guard lock{mutex_};
    auto closing = std::ranges::find(scopes_, scope, &Scope::id);
    const Setting before = closing->before;
    const auto inner = scopes_.erase(closing);
    // Threads may end their scopes out of order. The last to end then restores what the first one found.
    if (inner != scopes_.end()) {
      inner->before = before;
    } else {
      store(before);
    }
  }

 private:
  struct alignas(8) Packed {
    std::uint32_t cube_cores;  // 0 stands for "not set".
    std::uint32_t vector_cores;
  };

  struct Setting {
    ResLimit own;
    ResLimit native;
  };

  struct Scope {
    const void* id;
    Setting before;
  };

  static std::optional<std::int64_t> clamped(std::optional<std::int64_t> cores, std::uint32_t hardware,
                                             const char* field) {
    if (cores && *cores < 1) refuse("{} is {}, but a limit must be at least 1", field, *cores);
    if (!cores || hardware == 0) return std::nullopt;
    return std::min<std::int64_t>(*cores, hardware);
  }

  [[nodiscard]] ResLimit own() const noexcept {
    const Packed packed = own_.load();
    ResLimit limit;
    if (packed.cube_cores != 0) limit.cube_cores = packed.cube_cores;
    if (packed.vector_cores != 0) limit.vector_cores = packed.vector_cores;
    return limit;
  }

  [[nodiscard]] Setting current() const {
    return {own(), own().or_else(mirror_.read ? mirror_.read() : ResLimit{})};
  }

  [[nodiscard]] Setting with(const ResLimit& request, const Setting& before) const {
    const ResLimit limit{clamped(request.cube_cores, hardware_.cube_cores, "cube_cores"),
                         clamped(request.vector_cores, hardware_.vector_cores, "vector_cores")};
    return {limit.or_else(before.own), limit.or_else(before.native)};
  }

  void store(const Setting& setting) {
    if (mirror_.write) mirror_.write(setting.native);
    const CoreCount cores = CoreCount{}.under(setting.own);
    own_ = Packed{cores.cube_cores, cores.vector_cores};
  }

  CoreCount hardware_;
  Mirror mirror_;
  std::atomic<Packed> own_{Packed{}};
  std::mutex mutex_;
  std::vector<Scope> scopes_;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
