#pragma once

// Profiler, ProfileRange, profile_mark and write_chrome_trace. Include the backend's header too; on Ascend
// that is <cannpp/ascend/profiler.hpp>.

#include <cannpp/observe/profiler/chrome_trace.hpp>
#include <cannpp/observe/profiler/profiler.hpp>
#include <cannpp/observe/profiler/range.hpp>
