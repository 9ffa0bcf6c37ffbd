#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/function_ref.hpp>
#include <cannpp/core/host_memory.hpp>
#include <cannpp/memory/pool.hpp>
#include <cannpp/runtime/detail/callbacks.hpp>
#include <cannpp/runtime/detail/failures.hpp>
#include <cannpp/runtime/detail/limit_slot.hpp>
#include <cannpp/runtime/detail/observer.hpp>
#include <cannpp/runtime/detail/stream_table.hpp>

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::detail {

/// Everything that the handles of one device share. Thread-safe.
template <Backend B>
class DeviceState {
 public:
  using StreamEntry = typename StreamTable<B>::Entry;

  /// `inherited` turns true in a forked child.
  DeviceState(int device_id, const bool& inherited)
      : id{device_id},
        backend{device_id},
        properties{bound([&] { return backend.properties(); })},
        limit{properties.cores, limit_mirror()},
        streams{backend, health, properties.cores},
        device_pool_{source(MemorySpace::device), properties.memory_bytes},
        host_pool_{source(MemorySpace::pinned_host), physical_memory_bytes()},
        inherited_{inherited} {}

  /// Only once no work is queued.
  ~DeviceState() {
    clean_up("~Device", [&] {
      streams.for_each([](StreamEntry& stream) { stream.retire(); });
      trim();
    });
  }

  const int id;
  DeviceHealth health;
  B backend;
  const DeviceProperties properties;
  LimitSlot limit;
  StreamTable<B> streams;
  Observers<B> observers;

  [[nodiscard]] bool inherited() const noexcept { return inherited_; }

  /// Refuses a call that mixes a handle of this device with one of another, or with one that fork has copied.
  void require_same(std::string_view noun, const DeviceState& other,
                    std::string_view other_noun = "the stream") const {
    if (inherited_ || other.inherited_)
      refuse("{} belongs to the parent process", inherited_ ? noun : other_noun);
    if (id != other.id) refuse("{} is on device {}, but {} is on device {}", noun, id, other_noun, other.id);
  }

  /// Runs the body of a public call with the device bound.
  template <std::invocable Body>
  decltype(auto) call(const CallSite& site, const Body& body) {
    return located(site, [&]() -> decltype(auto) {
      if (inherited_) refuse("this handle belongs to the parent process; open a new Device after fork");
      forbid_in_host_function();
      health.throw_if_lost();
      return bound(body);
    });
  }

  /// Runs the body of a destructor with the device bound, if it can be. A forked child leaves all alone.
  [[gnu::noinline]] void clean_up(std::string_view destructor, FunctionRef<void()> body) noexcept {
    if (inherited_) return;
    outside_callbacks(destructor, [&] {
      bool started = false;
      reporting(destructor, [&] {
        bound([&] {
          started = true;
          body();
        });
      });
      if (!started) reporting(destructor, body);
    });
  }

  [[nodiscard]] CoreCount cores() const { return limit.over(properties.cores); }
  [[nodiscard]] CoreCount cores(const StreamState<B>& stream) const { return stream.limit.over(cores()); }

  /// The device keeps a handle on it, so that its limit and its failure outlast the user's handles.
  typename B::NativeStream default_stream() {
    const std::lock_guard lock{mutex_};
    if (default_stream_ == nullptr) default_stream_ = &streams.borrow(backend.default_stream());
    return default_stream_->native();
  }

  Pool& pool(MemorySpace space) noexcept { return space == MemorySpace::device ? device_pool_ : host_pool_; }

  /// Tries ever more costly ways, and blocks only when the alternative is OutOfMemory.
  BlockPtr allocate(MemorySpace space, std::size_t bytes) {
    Pool& from = pool(space);
    if (bytes > from.limit()) throw_out_of_memory(space, bytes);
    if (BlockPtr block = from.reuse(bytes)) return block;
    // Other threads may take the blocks that this one has waited for, or be about to put them back.
    constexpr int max_attempts = 1000;
    for (int attempt = 0; attempt < max_attempts; ++attempt) {
      if (BlockPtr block = allocate_after_waiting(from, bytes)) return block;
      if (!from.fits_beside_blocks_in_use(bytes)) break;
      std::this_thread::sleep_for(std::chrono::microseconds{50});
    }
    throw_out_of_memory(space, bytes);
  }

  /// Releases what finished work still holds of this device's memory.
  void poll_streams() {
    for_each_user([](DeviceState&, StreamEntry& stream) {
      if (stream.holds_anything()) stream.poll();
    });
  }

  /// Notes that the streams of `peer` hold blocks of this device.
  void note_peer(const std::shared_ptr<DeviceState>& peer) {
    const std::lock_guard lock{mutex_};
    std::erase_if(peers_, [&](const auto& known) { return known.expired() || same_owner(known, peer); });
    peers_.push_back(peer);
  }

  std::size_t trim() noexcept { return device_pool_.trim() + host_pool_.trim(); }

 private:
  template <std::invocable Body>
  decltype(auto) bound(const Body& body) {
    try {
      [[maybe_unused]] const auto binding = backend.bind();
      return body();
    } catch (const DeviceLost& fault) {
      health.lose(fault);
      throw;
    }
  }

  /// Waits for one stream after another that holds released blocks, until there is one. Null if none came.
  BlockPtr allocate_after_waiting(Pool& from, std::size_t bytes) {
    BlockPtr block;
    const auto retry = [&] {
      block = from.reuse(bytes);
      if (!block) block = from.grow(bytes);
    };
    poll_streams();
    retry();
    for_each_user([&](DeviceState& device, StreamEntry& stream) {
      if (block || !stream.holds_memory()) return;
      device.streams.wait(stream);
      bound(retry);
    });
    if (!block) {
      poll_streams();  // For work that ended meanwhile.
      retry();
    }
    return block;
  }

  /// Visits every stream that may use this device's memory, with the stream's own device bound.
  void for_each_user(FunctionRef<void(DeviceState&, StreamEntry&)> visit) {
    const auto visit_streams = [&](DeviceState& device) {
      device.streams.for_each([&](StreamEntry& stream) { visit(device, stream); });
    };
    visit_streams(*this);
    std::unique_lock lock{mutex_};
    const std::vector<std::weak_ptr<DeviceState>> peers = peers_;
    lock.unlock();
    for (const auto& known : peers) {
      const auto peer = known.lock();
      if (peer && !peer->health.lost()) peer->bound([&] { visit_streams(*peer); });
    }
  }

  LimitSlot::Mirror limit_mirror() {
    if constexpr (KeepsLimits<B>) {
      return {[this] { return backend.device_limit(); },
              [this](const ResLimit& value) { backend.set_device_limit(value); }};
    }
    return {};
  }

  Pool::Source source(MemorySpace space) {
    return {[this, space](std::size_t bytes) { return backend.allocate(space, bytes); },
            [this, space](void* data) { reporting("freeing memory", [&] { backend.free(space, data); }); },
            UsesHeap<B>};
  }

  [[noreturn, gnu::cold]] void throw_out_of_memory(MemorySpace space, std::size_t bytes) {
    health.throw_if_lost();
    throw OutOfMemory{fmt::format(
        "{} device {} has no {} bytes of {} memory to give: a block of {}, {} in use, limit {}",
        std::string_view{B::name}, id, bytes, space == MemorySpace::device ? "device" : "pinned host",
        Pool::block_size(bytes), pool(space).stats().bytes_in_use, pool(space).limit())};
  }

  Pool device_pool_;
  Pool host_pool_;
  const bool& inherited_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<DeviceState>> peers_;
  StreamEntry* default_stream_ = nullptr;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
