#pragma once

#include <cannpp/backend/ascend/context.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/core/res_limit.hpp>

#include <acl/acl_rt.h>

#include <concepts>
#include <cstdint>
#include <future>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI::ascend::detail {

/// Both counts, from one of CANN's three getters.
template <class Getter, class... Target>
CoreCount read_cores(std::string_view call, Getter get, Target... target) {
  CoreCount cores{};
  check(get(target..., ACL_RT_DEV_RES_CUBE_CORE, &cores.cube_cores), call);
  check(get(target..., ACL_RT_DEV_RES_VECTOR_CORE, &cores.vector_cores), call);
  return cores;
}

inline CoreCount device_cores(int device) {
  return read_cores("aclrtGetDeviceResLimit", aclrtGetDeviceResLimit, device);
}

inline CoreCount stream_cores(aclrtStream stream) {
  return read_cores("aclrtGetStreamResLimit", aclrtGetStreamResLimit, stream);
}

inline CoreCount thread_cores() {
  return read_cores("aclrtGetResInCurrentThread", aclrtGetResInCurrentThread);
}

/// CANN tells only the counts in force, so a field that equals the inherited count is taken to be inherited.
inline ResLimit own_fields(CoreCount in_force, CoreCount inherited) noexcept {
  ResLimit limit;
  if (in_force.cube_cores != inherited.cube_cores) limit.cube_cores = in_force.cube_cores;
  if (in_force.vector_cores != inherited.vector_cores) limit.vector_cores = in_force.vector_cores;
  return limit;
}

/// Sets the fields that `limit` has, through one of CANN's two setters.
template <class Setter, class Target>
void write_cores(std::string_view call, Setter set, Target target, const ResLimit& limit) {
  const CoreCount cores = CoreCount{}.under(limit);
  if (limit.cube_cores) check(set(target, ACL_RT_DEV_RES_CUBE_CORE, cores.cube_cores), call);
  if (limit.vector_cores) check(set(target, ACL_RT_DEV_RES_VECTOR_CORE, cores.vector_cores), call);
}

inline void write_stream_cores(aclrtStream stream, const ResLimit& limit) {
  write_cores("aclrtSetStreamResLimit", aclrtSetStreamResLimit, stream, limit);
}

/// CANN's one slot per thread for a stream whose limit applies. It has no getter, so this remembers what the
/// library put there.
class ThreadSlot {
 public:
  [[nodiscard]] static std::optional<aclrtStream> get() noexcept { return stream; }

  static void use(aclrtStream selected) {
    check(aclrtUseStreamResInCurrentThread(selected), "aclrtUseStreamResInCurrentThread");
    stream = selected;
  }

  static void unuse(aclrtStream selected) {
    if (stream == selected) stream.reset();
    check(aclrtUnuseStreamResInCurrentThread(selected), "aclrtUnuseStreamResInCurrentThread");
  }

 private:
  static inline thread_local std::optional<aclrtStream> stream;
};

/// Runs phase one of operators under given core counts. aclnn reads them from the calling thread, not from
/// the stream, so an idle stream that carries them takes the thread's slot for a moment. Thread-safe.
class Planner {
 public:
  Planner(const DefaultContext& context, bool may_repeat) : context_{context}, may_repeat_{may_repeat} {}

  ~Planner() {
    if (idle_.empty()) return;
    cannpp::detail::reporting("~Device", [&] {
      const ContextGuard guard = context_.bind();
      idle_.clear();
    });
  }

  /// Whether executors may be made repeatable.
  [[nodiscard]] bool may_repeat() const noexcept { return may_repeat_; }

  void under(CoreCount cores, const std::invocable auto& plan) {
    const CoreCount seen = thread_cores();
    if (seen == cores) return plan();
    const std::optional<aclrtStream> ours = ThreadSlot::get();
    if (seen == (ours ? stream_cores(*ours) : device_cores(context_.device()))) return in_slot(cores, plan);
    // The application has filled the slot itself, and nothing could put its choice back.
    std::async(std::launch::async, [&] {
      const ContextGuard guard = context_.bind();
      in_slot(cores, plan);
    }).get();
  }

 private:
  class Loan {
   public:
    explicit Loan(Planner& planner) : planner_{planner}, carrier_{planner.take_carrier()} {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    ~Loan() {
      cannpp::detail::reporting("restoring the thread's limit", [&] {
        ThreadSlot::unuse(carrier_.get());
        if (before_) ThreadSlot::use(*before_);
      });
      const std::lock_guard lock{planner_.mutex_};
      planner_.idle_.push_back(std::move(carrier_));
    }

    [[nodiscard]] aclrtStream carrier() const noexcept { return carrier_.get(); }

   private:
    Planner& planner_;
    PrivateStream carrier_;
    std::optional<aclrtStream> before_ = ThreadSlot::get();
  };

  void in_slot(CoreCount cores, const std::invocable auto& plan) {
    const Loan loan{*this};
    write_stream_cores(loan.carrier(), cores);
    ThreadSlot::use(loan.carrier());
    plan();
  }

  PrivateStream take_carrier() {
    const std::lock_guard lock{mutex_};
    if (idle_.empty()) return PrivateStream{create_stream()};
    PrivateStream carrier = std::move(idle_.back());
    idle_.pop_back();
    return carrier;
  }

  const DefaultContext& context_;
  const bool may_repeat_;
  std::mutex mutex_;
  std::vector<PrivateStream> idle_;
};

}  // namespace cannpp::inline CANNPP_ABI::ascend::detail
