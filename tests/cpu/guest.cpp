// Cpu as a guest in somebody else's process.

#include "backends.hpp"
#include "support/random_cases.hpp"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace cannpp::test {
namespace {

std::uint32_t computing_threads() { return Device<Cpu>{0}.res_limit().vector_cores; }

/// A folder that stands in for the root of the file system.
class FakeRoot {
 public:
  explicit FakeRoot(const std::map<std::string, std::string>& files) {
    REQUIRE(::mkdtemp(path.data()) != nullptr);
    for (const auto& [name, text] : files) {
      std::filesystem::create_directories(std::filesystem::path{path + name}.parent_path());
      std::ofstream{path + name} << text;
    }
  }

  ~FakeRoot() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "cannpp-XXXXXX";
};

/// Changes whenever any other thread of the process runs. Empty while one is running.
std::string activity_of_other_threads(const std::set<std::string>& ignored) {
  std::string activity;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    if (ignored.contains(task.path().filename())) continue;
    std::ifstream status{task.path() / "status"};
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("State:") && line.find("sleeping") == std::string::npos) return {};
      if (line.find("ctxt_switches") != std::string::npos) activity += line;
    }
  }
  return activity;
}

}  // namespace

TEST_CASE("settings are read as people type them", "[guest]") {
  for (const char* text : {"3", " 3 ", "3\r\n", "03"}) {
    const ScopedVariable threads{"CANNPP_CPU_THREADS", text};
    const ScopedVariable devices{"CANNPP_CPU_DEVICES", text};
    CHECK(computing_threads() == 3);
    CHECK(Device<Cpu>::count() == 3);
  }
  for (const char* text : {static_cast<const char*>(nullptr), "", " "}) {
    const ScopedVariable devices{"CANNPP_CPU_DEVICES", text};
    CHECK(Device<Cpu>::count() == 1);
  }
  for (const char* variable : {"CANNPP_CPU_THREADS", "CANNPP_CPU_DEVICES", "CANNPP_CPU_ISA"}) {
    for (const char* text : {"0", "-1", "2.5", "2,4", "two", "{}", "99999", "99999999999999999999999"}) {
      const ScopedVariable setting{variable, text};
      CHECK_THAT(message_of(computing_threads), ContainsSubstring(variable) && ContainsSubstring(text));
    }
  }
}

TEST_CASE("the best instruction set is the default, and each can be chosen", "[guest]") {
  const auto chosen = [](const char* text) {
    const ScopedVariable variable{"CANNPP_CPU_ISA", text};
    return Device<Cpu>{0}.native()->instruction_set();
  };
  const auto supported = cpu::supported_instruction_sets();
  CHECK(chosen(nullptr) == supported.front());
  for (const cpu::InstructionSet set : supported) {
    std::string shouted{format_as(set)};
    CHECK(chosen(shouted.c_str()) == set);
    for (char& letter : shouted) letter = static_cast<char>(std::toupper(letter));
    CHECK(chosen(shouted.insert(3, "-").c_str()) == set);
  }
}

TEST_CASE("the affinity mask caps the threads", "[guest]") {
  const ScopedVariable threads{"CANNPP_CPU_THREADS", nullptr};
  std::uint32_t count = 0;
  on_new_thread([&] {
    cpu_set_t one{};
    CPU_SET(static_cast<std::size_t>(::sched_getcpu()), &one);
    if (::sched_setaffinity(0, sizeof one, &one) == 0) count = computing_threads();
  });
  CHECK(count == 1);
}

TEST_CASE("the tightest cgroup quota caps the threads", "[guest]") {
  const auto cpus = [](const std::map<std::string, std::string>& files) {
    return cpu::detail::tightest_cgroup("cpu", cpu::detail::quota_of_cgroup, FakeRoot{files}.path);
  };
  CHECK(cpus({}) == SIZE_MAX);
  CHECK(cpus({{"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/cpu.max", "max 100000\n"}}) == SIZE_MAX);
  CHECK(cpus({{"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/cpu.max", "200000 100000\n"}}) == 2);
  CHECK(cpus({{"/proc/self/cgroup", "0::/pod/app\n"},
              {"/sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
              {"/sys/fs/cgroup/pod/app/cpu.max", "800000 100000\n"}}) == 3);
  CHECK(cpus({{"/proc/self/cgroup", "0::/pod/app\n"}, {"/sys/fs/cgroup/pod/app/cpu.max", "5000 100000\n"}}) ==
        1);
  // Version 1 in a container, which sees its own cgroup at the top of the mount.
  CHECK(cpus({{"/proc/self/cgroup", "5:cpuset:/docker/1f\n4:cpu,cpuacct:/docker/1f\n0::/\n"},
              {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n"},
              {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}) == 2);
  CHECK(cpus({{"/proc/self/cgroup", "1:cpu:/\n"},
              {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
              {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}) == SIZE_MAX);
}

TEST_CASE("the tightest cgroup caps the memory", "[guest]") {
  const FakeRoot root{{{"/proc/self/cgroup", "4:memory:/job\n0::/pod/app\n"},
                       {"/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9223372036854771712\n"},
                       {"/sys/fs/cgroup/pod/memory.max", "1073741824\n"},
                       {"/sys/fs/cgroup/pod/app/memory.max", "max\n"}}};
  CHECK(cpu::detail::tightest_cgroup("memory", cpu::detail::memory_of_cgroup, root.path) == 1 << 30);
}

TEST_CASE("idle threads fall asleep and stay so", "[guest]") {
  on_new_thread([] {});  // Lets a sanitizer start its own thread first.
  std::set<std::string> not_ours;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"})
    not_ours.insert(task.path().filename());
  const Rig<Cpu> rig;
  Random random{9};
  rig.stream.launch_host([] {});
  CHECK(verdict(rig.stream, SoftmaxCase<float>{random_tensor<float>(random, {512, 512})}).empty());

  bool quiet = false;
  for (int look = 0; look < 200 && !quiet; ++look) {
    const std::string before = activity_of_other_threads(not_ours);
    std::this_thread::sleep_for(std::chrono::milliseconds{100});  // The stretch of time under observation.
    quiet = !before.empty() && before == activity_of_other_threads(not_ours);
  }
  CHECK(quiet);
}

TEST_CASE("the caller's floating-point mode changes no result, and stays as it was", "[guest]") {
  Random random{10};
  const std::size_t count = GENERATE(8U, 300'000U);
  const ProductCase subnormal{random_tensor<Complex>(random, {count}, 1e-20F),
                              random_tensor<Complex>(random, {count}, 1e-20F),
                              {count}};
  const auto expected = subnormal.compute(Rig<Cpu>{}.stream);

  std::vector<Complex> result;
  bool mode_kept = false;
  on_new_thread([&] {
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#endif
    result = subnormal.compute(Rig<Cpu>{}.stream);
    mode_kept = std::fegetround() == FE_UPWARD;
#if defined(__x86_64__)
    mode_kept = mode_kept && _MM_GET_FLUSH_ZERO_MODE() == _MM_FLUSH_ZERO_ON;
#endif
  });
  CHECK(same_bits(result, expected));
  CHECK(mode_kept);
}

TEST_CASE("a forked child opens its own device", "[guest][fork]") {
  std::optional<Rig<Cpu>> parent{std::in_place};
  std::optional buffer{parent->filled(1 << 20, 1)};
  const Gate gate{parent->stream};
  parent->stream.fill(*buffer, 2);
  const Event pending{parent->device};
  parent->stream.record(pending);
  gate.wait_until_reached();

  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    const auto refuses = [](const std::function<void()>& call) {
      return message_of(call).find("belongs to the parent process") != std::string::npos;
    };
    const Rig<Cpu> own;
    const auto x = own.filled(4, 0).view({4});
    const auto planned = get_workspace_size<FusedBiasSoftmax<float>>(own.stream, {.x = x, .y = x});
    const bool refused = refuses([&] { parent->stream.synchronize(); }) &&
                         refuses([&] { own.stream.wait(pending); }) &&
                         refuses([&] { planned.executor.execute(parent->stream); });
    buffer.reset();
    parent.reset();
    Random random{11};
    const bool right =
        verdict(Rig<Cpu>{}.stream, SoftmaxCase<float>{random_tensor<float>(random, {512, 512})}).empty();
    ::_exit(refused && right ? 0 : 1);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  gate.open();
  CHECK(parent->holds_only(*buffer, 2));
}

}  // namespace cannpp::test
