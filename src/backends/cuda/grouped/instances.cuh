// Included by one generated source file for each shard.
#pragma once

#include <array>
#include <utility>

#include "backends/cuda/grouped/instances.hpp"
#include "backends/cuda/grouped/kernel.cuh"
#include "backends/cuda/grouped/tiles.hpp"

namespace gemmsmith::cuda::grouped {

/// Spelt out, so that a profiler shows the tile in the kernel's name.
template <Math Loop, int M, int N, int Warpgroups, bool Swapped, int WidthStep, bool F16Tokens = false>
struct Instance {
  static constexpr Tile kTile = {Loop, M, N, Warpgroups, Swapped, F16Tokens, true, WidthStep};
};

template <std::size_t Index>
const void* kernel(bool f16) {
  constexpr Tile T = kTiles[Index];
  using Usual = Instance<T.math, T.m, T.n, T.warpgroups, T.swapped, T.width_step>;
  using ForF16 = Instance<T.math, T.m, T.n, T.warpgroups, T.swapped, T.width_step, T.loop().has_f16_form()>;
  return reinterpret_cast<const void*>(f16 ? grouped_gemm<ForF16> : grouped_gemm<Usual>);
}

template <std::size_t Shard>
const void* kernel_in_shard(std::size_t index, bool f16) {
  return [f16]<std::size_t... I>(std::index_sequence<I...>) {
    return std::array{kernel<I * kShards + Shard>(f16)...};
  }(std::make_index_sequence<stages::ceil_div(kTiles.size() - Shard, kShards)>{})[index];
}

}  // namespace gemmsmith::cuda::grouped
