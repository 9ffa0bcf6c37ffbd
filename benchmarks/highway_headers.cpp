// The floor for compile time: one_value.cpp behind Highway's headers, for the same targets and with no
// kernel.

#define HWY_HEADER_ONLY
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_ZEN4))
#else
#define HWY_DISABLED_TARGETS (~HWY_NEON_WITHOUT_AES)
#endif
#define HWY_TARGET_INCLUDE "hwy/highway.h"
#include <hwy/foreach_target.h>
#include HWY_TARGET_INCLUDE

#include "one_value.cpp"
