// The release switch and the count of live handles.
#include <cstdlib>

#include "cann_double.hpp"
#include "descriptors.hpp"
#include "executor.hpp"
#include "memory.hpp"
#include "runtime.hpp"
#include "segment.hpp"

namespace cann_double {
namespace {

Release release_from_environment() {
  const char* variable = std::getenv("CANN_DOUBLE_RELEASE");
  const std::string_view name = variable != nullptr ? variable : "9.0";
  if (name == "8.5") return Release::v8_5;
  if (name == "9.0") return Release::v9_0;
  if (name == "9.1") return Release::v9_1;
  misuse("CANN_DOUBLE_RELEASE must be 8.5, 9.0 or 9.1");
}

std::atomic<Release>& chosen_release() {
  static std::atomic<Release> chosen = release_from_environment();
  return chosen;
}

}  // namespace

Release release() { return chosen_release(); }

void set_release(Release release) { chosen_release() = release; }

Live live() {
  return {.contexts = live_contexts(),
          .streams = handles<Stream>().size(),
          .events = handles<Event>().size(),
          .device_blocks = live_blocks(Space::device),
          .host_blocks = live_blocks(Space::pinned),
          .descriptors = handles<Descriptor>().size(),
          .executors = live_executors(),
          .models = live_models(),
          .shareable = Segment::live()};
}

}  // namespace cann_double
