// The profiler: one session to a process, and a pool of 100 stamps for its ranges and marks.
#include <acl/acl_prof.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "cann_double.hpp"
#include "cann_double_profiler.hpp"
#include "handles.hpp"
#include "runtime.hpp"

namespace cann_double::profiler {
namespace {

constexpr int failed = -1;  // All that a call on a stamp ever says.
constexpr int invalid_file = 100003;
constexpr int already_running = 100042;
constexpr int not_running = 100043;
constexpr std::size_t stamp_pool = 100;

struct Config {
  static constexpr const char* kind = "a profiler's configuration";
  std::uint64_t data;
  aclprofAicoreMetrics metrics;
};

struct Stamp {
  static constexpr const char* kind = "a stamp";
  std::string message;
};

struct Session {
  std::mutex mutex;
  bool initialised = false;
  std::shared_ptr<Config> running;
  std::map<std::uint32_t, void*> ranges;
  std::uint32_t next_range = 0;
  std::vector<std::string> told;

  [[nodiscard]] bool takes_stamps() const { return running && (running->data & ACL_PROF_MSPROFTX) != 0; }
  void require_stamps() const { require(takes_stamps(), failed, ""); }
};

template <Fails when = Fails::before_acting, class Body>
int in_session(std::string_view function, Body body) {
  return call<when>(function, [&] {
    auto& session = immortal<Session>();
    const std::scoped_lock lock{session.mutex};
    body(session);
  });
}

}  // namespace
}  // namespace cann_double::profiler

std::vector<std::string> cann_double::take_profiled() {
  auto& session = immortal<profiler::Session>();
  const std::scoped_lock lock{session.mutex};
  return std::exchange(session.told, {});
}

bool cann_double::profiler_is_released() {
  auto& session = immortal<profiler::Session>();
  const std::scoped_lock lock{session.mutex};
  return !session.initialised && handles<profiler::Config>().size() + handles<profiler::Stamp>().size() == 0;
}

using namespace cann_double;

aclError aclprofInit(const char* path, size_t length) {
  forbid(!initialised(), "aclprofInit came before aclInit");
  return profiler::in_session(__func__, [&](profiler::Session& session) {
    require(path != nullptr && std::strlen(path) == length && length > 0 && length <= 4096,
            ACL_ERROR_INVALID_PARAM, "the path or its length is wrong");
    require(!session.initialised, ACL_ERROR_REPEAT_INITIALIZE, "the profiler is initialised already");
    std::error_code failure;
    std::filesystem::create_directories(path, failure);
    require(!failure, profiler::invalid_file, "the folder cannot be made");
    session.initialised = true;
  });
}

aclError aclprofFinalize() {
  return profiler::in_session<Fails::after_acting>(__func__, [](profiler::Session& session) {
    require(session.initialised, profiler::not_running, "the profiler is not initialised");
    forbid(session.running != nullptr, "aclprofFinalize came before aclprofStop");
    session.initialised = false;
  });
}

aclprofConfig* aclprofCreateConfig(uint32_t* devices, uint32_t count, aclprofAicoreMetrics metrics,
                                   const aclprofAicoreEvents* events, uint64_t data) {
  void* config = nullptr;
  call(__func__, [&] {
    require(events == nullptr && (devices != nullptr || count == 0), profiler::failed, "a pointer is wrong");
    require(count > 0 || (data & ACL_PROF_MSPROFTX) != 0, profiler::failed, "there is nothing to profile");
    std::set<std::uint32_t> seen;
    for (std::uint32_t index = 0; index < count; ++index) {
      require(devices[index] < device_count && seen.insert(devices[index]).second, profiler::failed,
              "a device id is unknown or repeated");
    }
    config =
        handles<profiler::Config>().add(std::make_shared<profiler::Config>(profiler::Config{data, metrics}));
  });
  return static_cast<aclprofConfig*>(config);
}

aclError aclprofDestroyConfig(const aclprofConfig* config) {
  return profiler::in_session<Fails::after_acting>(__func__, [&](const profiler::Session& session) {
    require(config != nullptr, ACL_ERROR_INVALID_PARAM, "the configuration is null");
    forbid(handles<profiler::Config>().remove(config) == session.running,
           "a configuration in use was destroyed");
  });
}

aclError aclprofStart(const aclprofConfig* config) {
  return profiler::in_session(__func__, [&](profiler::Session& session) {
    const auto wanted = handles<profiler::Config>().at(config);
    require(wanted->data != 0, ACL_ERROR_INVALID_PARAM, "no data is asked for");
    require(session.initialised, profiler::not_running, "the profiler is not initialised");
    require(!session.running, profiler::already_running, "the profiler is running already");
    session.running = wanted;
    std::ostringstream text;
    text << "start " << std::hex << wanted->data << ' ' << wanted->metrics;
    session.told.push_back(text.str());
  });
}

aclError aclprofStop(const aclprofConfig* config) {
  return profiler::in_session<Fails::after_acting>(__func__, [&](profiler::Session& session) {
    require(session.running == handles<profiler::Config>().at(config), profiler::not_running,
            "that configuration is not running");
    forbid(handles<profiler::Stamp>().size() > 0, "a stamp outlived aclprofStop");
    session.running = nullptr;
    session.told.emplace_back("stop");
  });
}

void* aclprofCreateStamp() {
  void* stamp = nullptr;
  profiler::in_session(__func__, [&](const profiler::Session& session) {
    require(session.takes_stamps(), profiler::failed,
            release() == Release::v9_1 ? "call aclprofStart first" : "");
    require(std::cmp_less(handles<profiler::Stamp>().size(), profiler::stamp_pool), profiler::failed, "");
    stamp = handles<profiler::Stamp>().add(std::make_shared<profiler::Stamp>());
  });
  return stamp;
}

void aclprofDestroyStamp(void* stamp) {
  profiler::in_session<Fails::after_acting>(__func__, [&](const profiler::Session& session) {
    for (const auto& range : session.ranges)
      forbid(range.second == stamp, "an open range's stamp was destroyed");
    handles<profiler::Stamp>().remove(stamp);
  });
}

// CANN copies the message into 127 bytes, its terminator included.
aclError aclprofSetStampTraceMessage(void* stamp, const char* message, uint32_t length) {
  return profiler::in_session(__func__, [&](const profiler::Session& /*session*/) {
    require(message != nullptr && length < 127, profiler::failed, "the message is null or too long");
    handles<profiler::Stamp>().at(stamp)->message.assign(message, ::strnlen(message, length));
  });
}

aclError aclprofMark(void* stamp) {
  return profiler::in_session(__func__, [&](profiler::Session& session) {
    session.require_stamps();
    session.told.push_back("mark " + handles<profiler::Stamp>().at(stamp)->message);
  });
}

aclError aclprofMarkEx(const char* message, size_t length, aclrtStream stream) {
  return profiler::in_session(__func__, [&](profiler::Session& session) {
    session.require_stamps();
    require(message != nullptr && stream != nullptr && std::strlen(message) == length && length > 0 &&
                length < 128,
            profiler::failed, "the message or the stream is wrong");
    own_stream(stream)->submit([] {});
    session.told.push_back("stream mark " + std::string{message});
  });
}

aclError aclprofRangeStart(void* stamp, uint32_t* id) {
  return profiler::in_session(__func__, [&](profiler::Session& session) {
    session.require_stamps();
    handles<profiler::Stamp>().at(stamp);
    session.ranges[result(id) = session.next_range++] = stamp;
  });
}

aclError aclprofRangeStop(uint32_t id) {
  return profiler::in_session<Fails::after_acting>(__func__, [&](profiler::Session& session) {
    session.require_stamps();
    const auto range = session.ranges.extract(id);
    require(!range.empty(), profiler::failed, "no range has that id");
    session.told.push_back("range " + handles<profiler::Stamp>().at(range.mapped())->message);
  });
}
