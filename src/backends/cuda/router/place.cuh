// Which outputs a warp works on, and which part of K.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cuda/router/instructions.cuh"
#include "backends/cuda/router/params.hpp"

namespace gemmsmith::cuda::router {

GEMMSMITH_DEVICE std::uint32_t low_bits(std::uint32_t number, std::uint32_t count) {
  return number & ((1U << count) - 1);
}

/// Blocks are numbered along K, then N, then M, and a block's warps along M, then K.
template <Tile T>
struct Place {
  const Params& params;
  const std::uint32_t lane = threadIdx.x % kLanes;
  /// The shuffle tells ptxas that all lanes agree, which keeps addresses out of their registers.
  const std::uint32_t warp = __shfl_sync(~0U, threadIdx.x / kLanes, 0);
  const std::uint32_t warp_m = low_bits(warp, params.log_warps_m);
  const std::uint32_t warp_k = warp >> params.log_warps_m;

  const std::uint32_t rank = low_bits(blockIdx.x, params.log_cluster);
  const std::uint32_t cluster = blockIdx.x >> params.log_cluster;
  const std::uint32_t block_m = cluster / params.blocks_n;
  const std::uint32_t block_n = cluster - block_m * params.blocks_n.value();

  const std::uint32_t first_token = ((block_m << params.log_warps_m) + warp_m) * T.m;
  const std::uint32_t first_line = block_n * T.n;
  /// The block's part of K. It is empty for a warp that has no tokens.
  const std::uint32_t begin = rank * params.block_k;
  const std::uint32_t end = first_token < params.a.lines ? std::min(params.k, begin + params.block_k) : 0;
};

}  // namespace gemmsmith::cuda::router
