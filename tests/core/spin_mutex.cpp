#include <cannpp/core/spin_mutex.hpp>

#include <catch2/catch_test_macros.hpp>

#include <atomic>
#include <chrono>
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

TEST_CASE("a thread that keeps taking a spin mutex back does not starve another", "[mutex]") {
  constexpr int turns = 20;
  constexpr int most_holds = 50 * turns;
  detail::SpinMutex mutex;
  int served = 0;
  int holds = 0;
  std::unique_lock lock{mutex};
  std::atomic<int> asked{0};
  std::thread other{[&] {
    for (int turn = 0; turn < turns; ++turn) {
      asked.wait(turn);
      const std::lock_guard own_lock{mutex};
      ++served;
    }
  }};
  for (; served < turns && holds < most_holds; ++holds) {
    asked = served + 1;
    asked.notify_one();
    std::this_thread::sleep_for(std::chrono::milliseconds{2});  // The work that the lock guards.
    lock.unlock();
    lock.lock();
  }
  CHECK(served == turns);
  asked = turns;
  asked.notify_one();
  lock.unlock();
  other.join();
}

}  // namespace cannpp::test
