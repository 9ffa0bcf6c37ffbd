// What a test can ask of the double's profiler. Any thread may call these.
#pragma once

#include <string>
#include <vector>

namespace cann_double {

/// What the profiler has been told since the last call, oldest first: "start" with its flags and metrics in
/// hexadecimal, "stop", and "range", "mark" or "stream mark" with the message. A range counts when it ends.
std::vector<std::string> take_profiled();

/// Whether the profiler is finalised, with no configuration and no stamp left.
bool profiler_is_released();

}  // namespace cann_double
