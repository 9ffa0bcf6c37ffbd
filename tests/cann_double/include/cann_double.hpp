// What a test can ask of the CANN double, and do to it. Any thread may call these.
//
// The double answers with a status code where CANN does. Where CANN's behaviour is undefined (a handle used
// after its release, a kernel that reaches freed memory, misaligned tensor data) it reports a misuse, which
// ends the process.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace cann_double {

enum class Release { v8_5, v9_0, v9_1 };

/// The release whose rules apply. At first it is the one that CANN_DOUBLE_RELEASE names, or 9.0.
Release release();
void set_release(Release release);

/// Handles that the program has made and not released.
struct Live {
  int contexts = 0;
  int streams = 0;
  int events = 0;
  int device_blocks = 0;
  int host_blocks = 0;
  int descriptors = 0;
  int executors = 0;
  int models = 0;
  int shareable = 0;  ///< Notifies, physical memory, and buffers that can be or were imported.

  bool operator==(const Live&) const = default;
};
Live live();

/// Whether aclInit has run, and nothing has finalised since.
bool initialised();

/// How often the C function of this name has been called; with no name, any of them.
std::int64_t calls(std::string_view function = {});

/// Makes one call fail with `code`: the next of that name, or with no name of any, after `skip` that succeed.
/// A call that releases a handle still releases it, and a failed launch still consumes its executor.
void fail_call(std::string_view function, int code, int skip = 0);

/// Withdraws the failure above. True if it had not happened yet.
bool cancel_failure();

/// Makes the next kernel to be launched fault when its stream reaches it.
void fault_next_kernel(int code, std::string text);

/// While set, aclSetAclOpExecutorRepeatable fails for every stock operator, and for a generated one with a
/// strided tensor, which it makes repeatable nonetheless.
void refuse_repeatable(bool refuse);

/// While set, launches are checked and then dropped, which leaves only the host's cost to measure.
void discard_kernels(bool discard);

struct Launch {
  std::string name;
  std::uint32_t cube_cores = 0;
  std::uint32_t vector_cores = 0;
};

/// The kernels launched since the last call, oldest first; at most the latest 256.
std::vector<Launch> take_launches();

/// Runs `program`, and returns the misuses that it commits instead of ending the process.
std::vector<std::string> misuses_of(const std::function<void()>& program);

}  // namespace cann_double
