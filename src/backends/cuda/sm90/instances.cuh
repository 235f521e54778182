// Included by one generated source file for each shard.
#pragma once

#include <array>
#include <utility>

#include "backends/cuda/sm90/instances.hpp"
#include "backends/cuda/sm90/kernel.cuh"
#include "model/hopper/tiles.hpp"

namespace gemmsmith::cuda::sm90 {

/// Spelt out, so that a profiler shows the tile in the kernel's name.
template <stages::Math Math, int M, int N, int Warpgroups, bool Swapped, int Narrowings,
          bool F16Tokens = false>
struct Instance {
  static constexpr stages::Tile kTile = {Math, M, N, Warpgroups, Swapped, F16Tokens, false, 0, Narrowings};
};

template <std::size_t Index>
const void* kernel(bool f16) {
  constexpr stages::Tile T = model::hopper::kKernels[Index];
  using Usual = Instance<T.math, T.m, T.n, T.warpgroups, T.swapped, T.narrowings>;
  using ForF16 = Instance<T.math, T.m, T.n, T.warpgroups, T.swapped, T.narrowings, T.loop().has_f16_form()>;
  return reinterpret_cast<const void*>(f16 ? gemm<ForF16> : gemm<Usual>);
}

template <std::size_t Shard>
const void* kernel_in_shard(std::size_t index, bool f16) {
  constexpr std::size_t kCount = stages::ceil_div(model::hopper::kKernels.size() - Shard, kShards);
  return [f16]<std::size_t... I>(std::index_sequence<I...>) {
    return std::array{kernel<I * kShards + Shard>(f16)...};
  }(std::make_index_sequence<kCount>{})[index];
}

}  // namespace gemmsmith::cuda::sm90
