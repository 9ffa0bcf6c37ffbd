#pragma once

#include "support/harness.hpp"

#include <cannpp/checker.hpp>

#include <cstddef>
#include <functional>
#include <source_location>
#include <string>
#include <type_traits>
#include <vector>

namespace cannpp::test {

/// A Rig under a Checker, with a second stream and a buffer that holds zeros.
template <Backend B>
struct CheckedRig {
  Device<B> device = open_device<B>();
  Checker<B> checker{device};
  Stream<B> a{device};
  Stream<B> b{device};
  DeviceBuffer<float, B> x = zeros(64);

  template <class T = float>
  DeviceBuffer<T, B> zeros(std::size_t count) const {
    DeviceBuffer<T, B> buffer{device, count};
    a.fill(buffer, 0);
    a.synchronize();
    return buffer;
  }
};

/// These two only declare a use, so they take any view and cost the backend nothing.
template <Backend B>
void declare_read(const Stream<B>& stream, const std::type_identity_t<MemoryUse<B>>& memory) {
  stream.submit_native({memory}, {}, [](auto) {});
}

template <Backend B>
void declare_write(const Stream<B>& stream, const std::type_identity_t<MemoryUse<B>>& memory) {
  stream.submit_native({}, {memory}, [](auto) {});
}

template <Backend B>
void order(const Stream<B>& first, const Stream<B>& second) {
  const Event event{first.device()};
  first.record(event);
  second.wait(event);
}

/// Fails the test unless `call` throws a Hazard with all these words.
inline void expect_hazard(const std::vector<std::string>& words, const std::function<void()>& call,
                          std::source_location where = std::source_location::current()) {
  INFO("expected at line " << where.line());
  const std::string report = message_of<Hazard>(call);
  for (const std::string& word : words) CHECK_THAT(report, ContainsSubstring(word));
}

inline void expect_race(const std::function<void()>& call,
                        std::source_location where = std::source_location::current()) {
  expect_hazard({"race on"}, call, where);
}

/// The file and line of the caller, moved by some lines.
inline std::string here(int lines = 0, std::source_location where = std::source_location::current()) {
  return fmt::format("{}:{}", where.file_name(), static_cast<int>(where.line()) + lines);
}

}  // namespace cannpp::test
