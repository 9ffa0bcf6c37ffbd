#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/core/timeout.hpp>
#include <cannpp/observe/detail/follower.hpp>
#include <cannpp/observe/dump/dumped_tensor.hpp>
#include <cannpp/observe/dump/dumper.hpp>
#include <cannpp/runtime/device.hpp>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

namespace cannpp::inline CANNPP_ABI {

/// While it lives, saves the inputs and outputs of each operator, kernel and `submit_native` call that any
/// thread queues on the device. Launches stay asynchronous. Any thread may use it.
///
/// A failure to write, or an exception from the callback, is thrown by `flush` or by the next call that would
/// be dumped, before that is queued. If neither comes, it goes to the error handler.
template <Backend B>
class [[nodiscard]] Dump {
 public:
  /// Writes .npy files, into a new folder inside `parent`.
  Dump(const Device<B>& device, const std::filesystem::path& parent, DumpOptions options = {},
       Where where = Where::current())
      : dumper_{device, {"Dump", where}, [&](const detail::DevicePtr<B>& home) {
                  return std::make_shared<detail::Dumper<B>>(home, detail::NpyFolder{parent}, nullptr,
                                                             std::move(options));
                }} {}

  /// Hands each tensor to `callback`, in each stream's order. That runs on the dump's thread, and may not
  /// call the library. Launches wait for it if it falls far behind.
  Dump(const Device<B>& device, std::function<void(const DumpedTensor&)> callback, DumpOptions options = {},
       Where where = Where::current())
      : dumper_{device, {"Dump", where}, [&](const detail::DevicePtr<B>& home) {
                  if (!callback) refuse("the callback is empty");
                  return std::make_shared<detail::Dumper<B>>(home, std::nullopt, std::move(callback),
                                                             std::move(options));
                }} {}

  /// Where the files go. Empty with a callback.
  [[nodiscard]] std::filesystem::path folder() const {
    return dumper_->folder ? dumper_->folder->path() : std::filesystem::path{};
  }

  /// Waits until the calls queued so far are dumped. A failure of those calls is left to their streams.
  DumpCounts flush(Timeout timeout = {}, Where where = Where::current()) const {
    dumper_.flush({"Dump::flush", where}, timeout);
    return dumper_->counts();
  }

 private:
  detail::Following<detail::Dumper<B>> dumper_;
};

}  // namespace cannpp::inline CANNPP_ABI
