#include <cannpp/memory/pool.hpp>

#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace cannpp::test {

TEST_CASE("ever-growing requests do not fill the machine with cached blocks", "[pool]") {
  char stand_in = 0;
  detail::Pool pool{{[&](std::size_t) -> void* { return &stand_in; }, [](void*) {}}, SIZE_MAX};
  for (std::size_t bytes = 1000; bytes < std::size_t{1} << 36; bytes += bytes / 50) {
    const detail::BlockPtr cached = pool.reuse(bytes);
    const detail::BlockPtr fresh = cached ? nullptr : pool.grow(bytes);
    const std::size_t size = (cached ? cached : fresh)->bytes();
    REQUIRE(size >= bytes);
    REQUIRE(size <= bytes + bytes / 8 + 256);
    REQUIRE(pool.stats().bytes_reserved() <= size + std::max(3 * size, std::size_t{256} << 20));
  }
  pool.trim();
}

TEST_CASE("a cached block serves requests of its own size class alone", "[pool]") {
  char stand_in = 0;
  detail::Pool pool{{[&](std::size_t) -> void* { return &stand_in; }, [](void*) {}}, SIZE_MAX};
  std::vector<std::size_t> sizes;  // Up to where several classes share a list.
  for (std::size_t size = 256; size < std::size_t{1} << 32; size = detail::Pool::block_size(size + 1)) {
    sizes.push_back(size);
  }
  std::vector<detail::BlockPtr> blocks(sizes.size());
  std::ranges::transform(sizes, blocks.begin(), [&](std::size_t size) { return pool.grow(size); });
  blocks.clear();

  for (const std::size_t size : sizes) {
    blocks.push_back(pool.reuse(size));
    REQUIRE(blocks.back() != nullptr);
    REQUIRE(blocks.back()->bytes() == size);
    REQUIRE(pool.reuse(size) == nullptr);
  }
  blocks.clear();
  const std::size_t cached = pool.stats().bytes_cached;
  CHECK(pool.trim() == cached);
}

}  // namespace cannpp::test
