#pragma once

// All that streams and events know of graphs.

#include <cannpp/core/backend.hpp>

#include <cstddef>
#include <memory>

namespace cannpp::inline CANNPP_ABI::detail {

template <Backend B>
struct Allocation;

template <Backend B>
struct StreamPlace;

template <Backend B>
struct StreamLease;

template <Backend B>
struct Work;

/// A record of an event that was made during a capture.
template <Backend B>
class CapturedRecord {
 public:
  virtual ~CapturedRecord() = default;

  /// Makes the stream wait for the record, which draws it into the capture.
  virtual void hold_back(const StreamLease<B>& lease, typename B::NativeEvent event) const = 0;

  /// Refuses a new record from outside while the capture is open: CANN would go on treating it as this one.
  virtual void check_replaceable(const StreamLease<B>& lease) const = 0;
};

/// Takes the place of a stream's timeline while that stream is being captured: what the work needs goes to
/// the graph. Thread-safe; callers have the device bound. Each function may refuse.
template <Backend B>
class Recorder {
 public:
  virtual ~Recorder() = default;

  /// Comes before the backend's call, and keeps the work's memory.
  virtual void admit(const StreamLease<B>& lease, const Work<B>& work) = 0;

  /// A workspace that no other call gets until it is handed back, when all of this call's work is queued.
  virtual std::shared_ptr<Allocation<B>> take_workspace(const StreamLease<B>& lease, std::size_t bytes) = 0;
  virtual void keep_workspace(const StreamLease<B>& lease, std::shared_ptr<Allocation<B>> workspace) = 0;

  /// Keeps any other object that admitted work needs.
  virtual void hold(std::shared_ptr<const void> object) = 0;

  /// The graph's note of where its running replay stands, for the user's code in it.
  virtual const StreamPlace<B>& replay_place() = 0;

  /// These two make the backend's call themselves.
  virtual void launch_host(const StreamLease<B>& lease, std::shared_ptr<HostCall> function) = 0;
  virtual std::shared_ptr<const CapturedRecord<B>> record(const StreamLease<B>& lease,
                                                          typename B::NativeEvent event) = 0;
};

}  // namespace cannpp::inline CANNPP_ABI::detail
