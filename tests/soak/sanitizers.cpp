// What the soak asks of the sanitizers, and tells them.

#include <malloc.h>

#include <cstddef>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)

/// Null without a sanitizer.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

/// libstdc++ counts the references to an exception and to its text where ThreadSanitizer cannot see it. So
/// freeing a failure that several threads have read would look like a race.
extern "C" const char* __tsan_default_suppressions() {
  return "race:std::__exception_ptr::exception_ptr::_M_release\n"
         "race:std::runtime_error::~runtime_error\n"
         "race:std::runtime_error::operator=\n";
}

namespace cannpp::soak {

/// mallinfo2 does not see a sanitizer's heap.
std::size_t heap_bytes() {
  return __sanitizer_get_current_allocated_bytes != nullptr ? __sanitizer_get_current_allocated_bytes()
                                                            : ::mallinfo2().uordblks;
}

}  // namespace cannpp::soak

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
