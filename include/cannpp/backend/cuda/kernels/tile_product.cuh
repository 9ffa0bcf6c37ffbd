#pragma once

// One warp's tile of g = grad_output·valuesᵀ: on the tensor cores for 16-bit types, with FMAs for float.
//
// Both sum each short stretch of the depth from zero and then add it to the total. One long chain would miss
// the error bound at D = 256 when a large term comes first, the more so on tensor cores, which may truncate.

#include <cannpp/backend/cuda/kernels/indexing.cuh>
#include <cannpp/backend/cuda/kernels/intrinsics.cuh>
#include <cannpp/backend/cuda/kernels/pack.cuh>
#include <cannpp/core/element.hpp>

#include <cuda_runtime.h>

#include <cstddef>
#include <type_traits>

namespace cannpp::inline CANNPP_ABI::gpu::detail {

inline constexpr unsigned tile_queries = 16;
inline constexpr unsigned tile_keys = 64;

/// Up to a tile's worth of rows with unit stride. Outside it, reads give zero and writes do nothing.
template <Element T, bool Whole>
struct Window {
  using Packed = Pack<std::remove_const_t<T>>;

  T* data;
  std::size_t row_stride;
  unsigned rows;
  unsigned columns;

  __device__ Packed load(unsigned row, unsigned column) const {
    return Packed::template load<Whole>(data + row * row_stride, {column, row < rows ? columns : 0});
  }

  __device__ void store(unsigned row, unsigned column, const Packed& pack) const {
    pack.template store<Whole>(data + row * row_stride, {column, row < rows ? columns : 0});
  }

  /// Moves the origin. A lane does that once, and its accesses then differ by constants alone.
  __device__ Window from(unsigned row, unsigned column) const {
    return {data + row * row_stride + column, row_stride, row < rows ? rows - row : 0,
            column < columns ? columns - column : 0};
  }

  /// The same rows, from column `first` of their `width`.
  __device__ Window slice(std::size_t first, std::size_t width) const {
    return {data + first, row_stride, rows, remaining(width, first, tile_keys)};
  }
};

/// One lane's part of a tile: in each of a few rows, two packs' worth of neighbouring keys.
template <Real T>
struct Tile {
  static constexpr unsigned items = Pack<T>::size;
  static constexpr unsigned packs = 2;
  static constexpr unsigned lanes_per_row = tile_keys / (packs * items);
  static constexpr unsigned rows = tile_queries * lanes_per_row / warp_lanes;

  __device__ static unsigned group() { return threadIdx.x / lanes_per_row; }
  __device__ static unsigned member() { return threadIdx.x % lanes_per_row; }

  /// Where a row or a pack lies, counted from the lane's first, which is at (group, member · items).
  __device__ static unsigned query(unsigned row) { return row * (warp_lanes / lanes_per_row); }
  __device__ static unsigned key(unsigned pack) { return pack * lanes_per_row * items; }

  float values[rows][packs][items];
};

/// Straight from global memory to the tensor cores.
///
/// A product does not care in which order the depth comes, nor which key is called column n. So each lane
/// feeds in the 16 bytes that it can load at once, and the keys are dealt so that it gets back whole packs.
template <Real T>
struct TileProduct {
  static constexpr unsigned depth_step = 32;
  static constexpr std::size_t shared_bytes_per_warp = 0;

  template <bool Whole>
  __device__ static void add_step(Window<const T, Whole> queries, Window<const T, Whole> keys,
                                  Tile<T>& tile) {
    const unsigned group = Tile<T>::group();
    const unsigned depth = Tile<T>::member() * Tile<T>::items;
    queries = queries.from(group, depth);
    // This lane supplies column `group` of each product, whose results go to member `group / 2`.
    keys = keys.from(group / 2 * Tile<T>::items + group % 2, depth);
    const Pack<T> upper = queries.load(Tile<T>::query(0), 0);
    const Pack<T> lower = queries.load(Tile<T>::query(1), 0);
#pragma unroll
    for (unsigned pack = 0; pack < Tile<T>::packs; ++pack) {
#pragma unroll
      for (unsigned item = 0; item < Tile<T>::items; item += 2) {
        const Pack<T> key = keys.load(Tile<T>::key(pack) + item, 0);
        float sums[4] = {};
        for (unsigned word = 0; word < 4; word += 2) {
          multiply_matrices<T>(
              {upper.words[word], lower.words[word], upper.words[word + 1], lower.words[word + 1]},
              {key.words[word], key.words[word + 1]}, sums);
        }
        for (unsigned index = 0; index < 4; ++index) {
          float& total = tile.values[index / 2][pack][item + index % 2];
          total = add(total, sums[index]);
        }
      }
    }
  }
};

/// Through the warp's own part of shared memory, so that each value is fetched once for all lanes.
template <>
struct TileProduct<float> {
  using Lane = Tile<float>;

  static constexpr unsigned depth_step = 16;
  static constexpr unsigned parts = depth_step / Lane::items;

  /// The keys, in the order in which the lanes of a row read them, then the queries. With the 2 unused slots,
  /// neither the reads nor the writes have bank conflicts.
  using Stage = Pack<float>[parts][tile_keys + tile_queries + 2];
  static constexpr std::size_t shared_bytes_per_warp = sizeof(Stage);

  template <bool Whole>
  __device__ static void add_step(Window<const float, Whole> queries, Window<const float, Whole> keys,
                                  Lane& tile) {
    Stage& stage = reinterpret_cast<Stage*>(shared_memory())[threadIdx.y];
    fetch(queries, keys, stage);
    __syncwarp();
    Lane step{};
#pragma unroll 1
    for (const auto& part : stage) add_part(part, step);
    __syncwarp();
#pragma unroll
    for (unsigned row = 0; row < Lane::rows; ++row) {
      for (unsigned pack = 0; pack < Lane::packs; ++pack) {
        for (unsigned item = 0; item < Lane::items; ++item) {
          tile.values[row][pack][item] = add(tile.values[row][pack][item], step.values[row][pack][item]);
        }
      }
    }
  }

 private:
  __device__ static unsigned key_slot(unsigned pack, unsigned item, unsigned member) {
    return (pack * Lane::items + item) * Lane::lanes_per_row + member;
  }

  template <bool Whole>
  __device__ static void fetch(Window<const float, Whole> queries, Window<const float, Whole> keys,
                               Stage& stage) {
    const unsigned part = threadIdx.x % parts;
    const unsigned member = threadIdx.x / parts;
    keys = keys.from(member * Lane::items, part * Lane::items);
    queries = queries.from(member, part * Lane::items);
#pragma unroll
    for (unsigned pack = 0; pack < Lane::packs; ++pack) {
      for (unsigned item = 0; item < Lane::items; ++item) {
        stage[part][key_slot(pack, item, member)] = keys.load(Lane::key(pack) + item, 0);
      }
    }
    for (unsigned first = 0; first < tile_queries; first += warp_lanes / parts) {
      stage[part][tile_keys + first + member] = queries.load(first, 0);
    }
  }

  __device__ static void add_part(const Pack<float>* part, Lane& sums) {
    Pack<float> queries[Lane::rows];
    for (unsigned row = 0; row < Lane::rows; ++row) {
      queries[row] = part[tile_keys + Lane::group() + Lane::query(row)];
    }
#pragma unroll
    for (unsigned pack = 0; pack < Lane::packs; ++pack) {
#pragma unroll
      for (unsigned item = 0; item < Lane::items; ++item) {
        const Pack<float> key = part[key_slot(pack, item, Lane::member())];
        for (unsigned row = 0; row < Lane::rows; ++row) {
          float& sum = sums.values[row][pack][item];
          for (unsigned d = 0; d < Lane::items; ++d) sum = multiply_add(queries[row][d], key[d], sum);
        }
      }
    }
  }
};

/// The whole warp must call it.
template <Real T, bool Whole>
__device__ Tile<T> multiply_tile(Window<const T, Whole> queries, Window<const T, Whole> keys,
                                 std::size_t depth) {
  Tile<T> tile{};
#pragma unroll 1
  for (std::size_t first = 0; first < depth; first += TileProduct<T>::depth_step) {
    TileProduct<T>::add_step(queries.slice(first, depth), keys.slice(first, depth), tile);
  }
  return tile;
}

}  // namespace cannpp::inline CANNPP_ABI::gpu::detail
