// Linked into every example, so that CTest can run the same program a second time with every device checked.
// It does nothing unless CHECK_EXAMPLE is set.

#include "example.hpp"

#include <cannpp/checker.hpp>

#include <pthread.h>

#include <cstdlib>
#include <optional>
#include <string_view>

namespace {

using namespace cannpp;

std::optional<Checker<B>> checker;

/// It does not throw, which the example might take for the Error that it expects.
void start() {
  checker = Checker<B>::on_every_device([](const Hazard& hazard) {
    fmt::print(stderr, "{}\n", hazard.what());
    std::_Exit(EXIT_FAILURE);
  });
}

/// Shows that these runs can fail.
void make_a_mistake() {
  const Device<B> device{0};
  const DeviceBuffer<int, B> unwritten{device, 1};
  DeviceBuffer<int, B> copy{device, 1};
  Stream{device}.copy(unwritten, copy);
}

[[maybe_unused]] const bool checking = [] {
  const char* const wish = std::getenv("CHECK_EXAMPLE");
  if (wish == nullptr) return false;
  start();
  ::pthread_atfork(nullptr, nullptr, start);  // A child opens devices of its own.
  if (std::string_view{wish} == "with_a_mistake") make_a_mistake();
  return true;
}();

}  // namespace
