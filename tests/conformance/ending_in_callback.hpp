#pragma once

#include "conformance/suite.hpp"

#include <string>
#include <thread>

namespace cannpp::test {

/// Runs `scenario(device, stream)`, which has a callback destroy something. Waits until the thread that took
/// that over has let go of the device, and checks that the error handler heard once of `destructor`.
template <Backend B>
void check_refused_in_callback(const std::string& destructor, const auto& scenario) {
  const Rig<B> rig;
  const ReportedErrors reported;
  const Device<B> device = rig.stream.device();  // All that is made from this handle counts in one place.
  const auto holders = [&] { return detail::Internals::of(device).use_count(); };
  const auto before = holders();
  scenario(device, rig.stream);
  while (holders() > before) std::this_thread::yield();
  const auto messages = ReportedErrors::take();
  REQUIRE(messages.size() == 1);
  CHECK_THAT(messages[0], ContainsSubstring(destructor + ": a host function may not call the library"));
}

}  // namespace cannpp::test
