// A block's last warpgroup produces: it fetches inputs and gives its registers to the consumers, who
// multiply.
#pragma once

#include "gemmsmith/stages/load.cuh"
#include "gemmsmith/stages/scales.cuh"

namespace gemmsmith::stages {

template <Tile T, bool Weights>
GEMMSMITH_DEVICE void load(const Block<T>& block) {
  Loader<T, Weights> loader(block);
  if (Weights && ptx::elect_one()) loader.prefetch();
  __syncwarp();
  block.await_barriers();
  if (ptx::elect_one()) loader.run();
}

/// The producers' whole life. Weights and tokens have a warp each, since only the tokens must wait for the
/// previous kernel.
template <Tile T>
GEMMSMITH_DEVICE void produce(const Block<T>& block) {
  ptx::shrink_registers<T.producer_registers()>();
  const std::uint32_t role = block.warp - T.warps();
  if (role == 0) {
    load<T, true>(block);
  } else if (role == 1) {
    load<T, false>(block);
  } else {
    block.await_barriers();
    ScaleLoader<T>(block, role - 2).run();
  }
}

/// A consumer's first step. From here on it may touch global memory.
template <Tile T>
GEMMSMITH_DEVICE void become_consumer(const Block<T>& block) {
  ptx::grow_registers<T.consumer_registers()>();
  block.await_barriers();
  ptx::wait_for_previous_kernel();
}

}  // namespace gemmsmith::stages
