// A block's last warpgroup produces: it fetches inputs and gives its registers to the consumers, who
// multiply.
#pragma once

#include "gemmsmith/stages/load.cuh"
#include "gemmsmith/stages/scales.cuh"

namespace gemmsmith::stages {

/// The producers' whole life. Weights and tokens have a warp each, since only the tokens must wait for the
/// previous kernel.
template <Tile T>
GEMMSMITH_DEVICE void produce(const Block<T>& block) {
  ptx::shrink_registers<T.producer_registers()>();
  const std::uint32_t role = block.warp - T.warps();
  if (role == 0) {
    if (ptx::elect_one()) Loader<T, true>(block).run();
  } else if (role == 1) {
    if (ptx::elect_one()) Loader<T, false>(block).run();
  } else if (role == 2) {
    ScaleLoader<T>(block).run();
  }
}

/// A consumer's first step. From here on it may touch global memory.
template <Tile T>
GEMMSMITH_DEVICE void become_consumer(const Block<T>& /*block*/) {
  ptx::grow_registers<T.consumer_registers()>();
  ptx::wait_for_previous_kernel();
}

}  // namespace gemmsmith::stages
