/// libstdc++ counts the references to an exception and to its text where ThreadSanitizer cannot see it. So
/// freeing a failure that several threads have read would look like a race.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
extern "C" const char* __tsan_default_suppressions() {
  return "race:std::__exception_ptr::exception_ptr::_M_release\n"
         "race:std::runtime_error::~runtime_error\n"
         "race:std::runtime_error::operator=\n";
}
