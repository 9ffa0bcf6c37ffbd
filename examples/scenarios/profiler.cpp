// Profiling: timings as they finish, the user's ranges and marks, a table and a trace.

#include "example.hpp"

#include EXAMPLE_HEADER(profiler)

#include <filesystem>

using namespace cannpp;

int main() {
  const Device<B> device{0};
  const Stream stream{device};
  DeviceBuffer<float, B> buffer{device, 64 * 64};
  const auto x = buffer.view({64, 64});

#ifdef EXAMPLE_ON_ASCEND
  const ascend::CannProfiler cann{{device}, "cann_profile", {.metrics = ACL_AICORE_PIPE_UTILIZATION}};
#endif

  std::size_t heard = 0;
  const Profiler profiler{device, {.on_record = [&](const ProfileRecord&) { ++heard; }}};
  for (int step = 0; step < 3; ++step) {
    const ProfileRange range{stream, "step"};
    stream.fill(x, 1.0F);
    profile_mark(stream, "filled");
    run<FusedBiasSoftmax<float>>(stream, {.x = x, .y = x});
  }
  const Profile profile = profiler.collect();
  fmt::print("{}", profile.table());
  write_chrome_trace("trace.json", profile);

  expect(profile.records.size() == 12 && heard == 12, "each step left four records");
  expect(profile.summary.front().name == "step", "the range took longer than anything in it");
  expect(std::filesystem::file_size("trace.json") > 0, "trace.json is ready for ui.perfetto.dev");
}
