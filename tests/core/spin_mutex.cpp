#include <cannpp/core/spin_mutex.hpp>

#include <catch2/catch_test_macros.hpp>

#include <mutex>
#include <thread>
#include <vector>

namespace cannpp::test {

TEST_CASE("a spin mutex admits one thread at a time, also when its holder gives up the core", "[mutex]") {
  constexpr int threads = 8;
  constexpr int rounds = 200;
  detail::SpinMutex mutex;
  int count = 0;
  const auto count_up = [&] {
    for (int round = 0; round < rounds; ++round) {
      const std::lock_guard lock{mutex};
      const int before = count;
      std::this_thread::yield();
      count = before + 1;
    }
  };
  std::vector<std::thread> counters(threads);
  for (std::thread& counter : counters) counter = std::thread{count_up};
  for (std::thread& counter : counters) counter.join();
  CHECK(count == threads * rounds);
}

}  // namespace cannpp::test
