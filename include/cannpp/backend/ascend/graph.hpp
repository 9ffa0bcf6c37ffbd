#pragma once

#include <cannpp/backend/ascend/backend.hpp>
#include <cannpp/backend/ascend/context.hpp>
#include <cannpp/backend/ascend/status.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/graph_backend.hpp>

#include <acl/acl_rt.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace cannpp::inline CANNPP_ABI {

/// One of CANN's model running instances, captured or built. CANN copies a kernel's arguments into its task,
/// so no executor has to outlive the launch.
template <>
class NativeGraph<Ascend> {
 public:
  explicit NativeGraph(Ascend& /*backend*/) noexcept {}
  NativeGraph(const NativeGraph&) = delete;
  NativeGraph& operator=(const NativeGraph&) = delete;

  ~NativeGraph() {
    const auto release = [](const auto& step) { cannpp::detail::reporting("~Graph", step); };
    for (const auto& stream : bound_) {
      release([&] { ascend::check(aclmdlRIUnbindStream(model_, stream.get()), "aclmdlRIUnbindStream"); });
    }
    if (model_ != nullptr) release([&] { ascend::check(aclmdlRIDestroy(model_), "aclmdlRIDestroy"); });
    bound_.clear();
    for (aclrtEvent event : joins_) release([&] { Ascend::destroy_event(event); });
    for (void* constant : constants_) release([&] { Ascend::free(MemorySpace::device, constant); });
  }

  [[nodiscard]] aclmdlRI native() const noexcept { return model_; }

  /// The relaxed mode lets any thread end the capture, and leaves other streams their blocking copies.
  void begin_capture(aclrtStream stream) {
    if (stream == nullptr) refuse("CANN cannot capture the default stream");
    ascend::check(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_RELAXED), "aclmdlRICaptureBegin");
    origin_ = stream;
  }

  static void record(aclrtStream stream, aclrtEvent event) { Ascend::record_event(stream, event); }
  static void wait(aclrtStream stream, aclrtEvent event) { Ascend::wait_event(stream, event); }

  void launch_host(aclrtStream stream, HostCall& call) {
    Ascend::launch_host(stream, call);
    calls_host_ = true;
  }

  void task(aclrtStream stream, const Section<Ascend>& work) {
    aclrtTaskGrp& group = groups_.emplace_back();
    ascend::check(aclmdlRICaptureTaskGrpBegin(stream), "aclmdlRICaptureTaskGrpBegin");
    ascend::check(closed_by(work, stream, [&] { return aclmdlRICaptureTaskGrpEnd(stream, &group); }),
                  "aclmdlRICaptureTaskGrpEnd");
  }

  aclrtStream begin_build(aclrtStream /*stream*/) {
    ascend::check(aclmdlRIBuildBegin(&model_, 0), "aclmdlRIBuildBegin");
    return bind_stream(starts_with_model);
  }

  /// A stream that has jumped does not come back, so both sides activate a third one for what follows.
  aclrtStream branch(aclrtStream stream, const BranchCondition& condition, const Section<Ascend>& then,
                     const Section<Ascend>& otherwise) {
    aclrtStream taken = bind_stream(starts_when_told);
    aclrtStream next = bind_stream(starts_when_told);
    ascend::check(
        aclrtSwitchStream(const_cast<void*>(condition.value), native_condition(condition.comparison),
                          upload_constant(condition),
                          condition.wide ? ACL_RT_SWITCH_INT64 : ACL_RT_SWITCH_INT32, taken, nullptr, stream),
        "aclrtSwitchStream");
    activate(next, then(taken));
    activate(next, otherwise(stream));
    return next;
  }

  aclrtStream parallel(aclrtStream stream, const Section<Ascend>& first, const Section<Ascend>& second) {
    // A model's streams refuse the reusable kind of event. This kind has to be reset for the next replay.
    joins_.reserve(joins_.size() + 1);
    aclrtEvent join = nullptr;
    ascend::check(aclrtCreateEventWithFlag(&join, ACL_EVENT_SYNC), "aclrtCreateEventWithFlag");
    joins_.push_back(join);

    aclrtStream side = bind_stream(starts_when_told);
    activate(side, stream);
    aclrtStream next = first(stream);
    Ascend::record_event(second(side), join);
    Ascend::wait_event(next, join);
    ascend::check(aclrtResetEvent(join, next), "aclrtResetEvent");
    return next;
  }

  void end(aclrtStream stream) {
    if (origin_ != nullptr) {
      return ascend::check(aclmdlRICaptureEnd(std::exchange(origin_, nullptr), &model_),
                           "aclmdlRICaptureEnd");
    }
    ascend::check(aclmdlRIEndTask(model_, stream), "aclmdlRIEndTask");
    ascend::check(aclmdlRIBuildEnd(model_, nullptr), "aclmdlRIBuildEnd");
  }

  /// Ending is the only way out of a capture. If that fails, CANN has freed the streams and the model.
  void discard() noexcept {
    if (origin_ == nullptr) return;
    if (aclmdlRICaptureEnd(std::exchange(origin_, nullptr), &model_) != ACL_SUCCESS)
      ascend::detail::take_error_text();
  }

  void launch(aclrtStream stream, HostCall* herald) const {
    if (calls_host_) Ascend::launch_host(stream, *herald);
    ascend::check(aclmdlRIExecuteAsync(model_, stream), "aclmdlRIExecuteAsync");
  }

  /// CANN queues the change of each kernel on `stream`.
  std::shared_ptr<const void> update(aclrtStream stream, std::size_t task, const Section<Ascend>& work) {
    ascend::check(aclmdlRICaptureTaskUpdateBegin(stream, groups_[task]), "aclmdlRICaptureTaskUpdateBegin");
    ascend::check(closed_by(work, stream, [&] { return aclmdlRICaptureTaskUpdateEnd(stream); }),
                  "aclmdlRICaptureTaskUpdateEnd");
    return nullptr;
  }

 private:
  // ACL_MODEL_STREAM_FLAG_HEAD and _DEFAULT, which CANN documents but the runtime's headers do not define.
  static constexpr std::uint32_t starts_with_model = 0;
  static constexpr std::uint32_t starts_when_told = 0x7FFF'FFFF;

  /// Runs `work`, and then `close` whatever happens. Returns the status of that.
  static aclError closed_by(const Section<Ascend>& work, aclrtStream stream,
                            const std::invocable auto& close) {
    try {
      work(stream);
    } catch (...) {
      if (close() != ACL_SUCCESS) ascend::detail::take_error_text();
      throw;
    }
    return close();
  }

  static void activate(aclrtStream sleeping, aclrtStream stream) {
    ascend::check(aclrtActiveStream(sleeping, stream), "aclrtActiveStream");
  }

  static aclrtCondition native_condition(Comparison comparison) noexcept {
    constexpr std::array conditions{ACL_RT_LESS,    ACL_RT_EQUAL,     ACL_RT_LESS_OR_EQUAL,
                                    ACL_RT_GREATER, ACL_RT_NOT_EQUAL, ACL_RT_GREATER_OR_EQUAL};
    return conditions[static_cast<unsigned>(comparison) - 1];
  }

  aclrtStream bind_stream(std::uint32_t start) {
    bound_.reserve(bound_.size() + 1);
    aclrtStream stream = nullptr;
    ascend::check(aclrtCreateStreamWithConfig(&stream, 0, ACL_STREAM_PERSISTENT),
                  "aclrtCreateStreamWithConfig");
    ascend::detail::PrivateStream owned{stream};
    ascend::check(aclmdlRIBindStream(model_, stream, start), "aclmdlRIBindStream");
    bound_.push_back(std::move(owned));
    return stream;
  }

  /// CANN compares two values in device memory.
  void* upload_constant(const BranchCondition& condition) {
    const auto narrow = static_cast<std::int32_t>(condition.constant);
    const void* const source = condition.wide ? static_cast<const void*>(&condition.constant) : &narrow;
    const std::size_t bytes = condition.wide ? sizeof condition.constant : sizeof narrow;
    constants_.reserve(constants_.size() + 1);
    void* const data = Ascend::allocate(MemorySpace::device, bytes);
    if (data == nullptr) throw OutOfMemory{"there is no device memory for the branch's constant"};
    constants_.push_back(data);
    ascend::check(aclrtMemcpy(data, bytes, source, bytes, ACL_MEMCPY_HOST_TO_DEVICE), "aclrtMemcpy");
    return data;
  }

  aclmdlRI model_ = nullptr;

  // Of a captured model.
  aclrtStream origin_ = nullptr;  // Only while capturing.
  std::vector<aclrtTaskGrp> groups_;
  bool calls_host_ = false;

  // Of a built one.
  std::vector<ascend::detail::PrivateStream> bound_;
  std::vector<aclrtEvent> joins_;
  std::vector<void*> constants_;
};

static_assert(HasGraphs<Ascend>);

}  // namespace cannpp::inline CANNPP_ABI
