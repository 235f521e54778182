// Included by one generated source file for each shard.
#pragma once

#include <array>
#include <utility>

#include "backends/cuda/sm90/instances.hpp"
#include "backends/cuda/sm90/kernel.cuh"
#include "model/hopper/tiles.hpp"

namespace gemmsmith::cuda::sm90 {

/// Spelt out, so that a profiler shows the tile in the kernel's name.
template <stages::Math Math, int M, int N, int Warpgroups, bool Swapped>
struct Instance {
  static constexpr stages::Tile kTile = {Math, M, N, Warpgroups, Swapped};
};

template <std::size_t Index>
const void* kernel() {
  constexpr stages::Tile T = model::hopper::kTiles[Index];
  return reinterpret_cast<const void*>(gemm<Instance<T.math, T.m, T.n, T.warpgroups, T.swapped>>);
}

template <std::size_t Shard>
const void* kernel_in_shard(std::size_t index) {
  constexpr std::size_t kCount = stages::ceil_div(model::hopper::kTiles.size() - Shard, kShards);
  return []<std::size_t... I>(std::index_sequence<I...>) {
    return std::array{kernel<I * kShards + Shard>()...};
  }(std::make_index_sequence<kCount>{})[index];
}

}  // namespace gemmsmith::cuda::sm90
