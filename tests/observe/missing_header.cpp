// Must not compile: without <cannpp/ascend/profiler.hpp> the range would never reach CANN's profiler.

#include <cannpp/ascend.hpp>
#include <cannpp/profiler.hpp>

void mark(const cannpp::Stream<cannpp::Ascend>& stream) { profile_mark(stream, "lost"); }
