// The Hopper kernel. Its two families differ only in the Tile: `streaming` ones are swapped, `tiled` ones
// not.
#pragma once

#include "gemmsmith/stages/epilogue.cuh"
#include "gemmsmith/stages/mainloop.cuh"
#include "gemmsmith/stages/reduce.cuh"
#include "gemmsmith/stages/roles.cuh"

namespace gemmsmith::cuda::sm90 {

/// `Of::kTile` is the Tile, which nvcc cannot pass to a kernel template directly.
template <class Of>
__global__ __launch_bounds__(Of::kTile.threads(), Of::kTile.blocks_per_sm()) void gemm(
    const __grid_constant__ stages::Params params) {
  constexpr stages::Tile T = Of::kTile;
  const stages::Block<T> block(params);
  if (block.is_producer()) {
    stages::produce(block);
  } else {
    stages::become_consumer(block);
    stages::MainLoop<T> main_loop(block);
    stages::TileEpilogue<T> epilogue(block);
    for (stages::WorkQueue queue = block.queue(); !queue.empty();) {
      const stages::Job job = block.pop(queue);
      stages::Sums<T> sums;
      main_loop.run(job, sums);
      epilogue.run(job, sums, stages::reduce(block, job, sums));
    }
  }
}

}  // namespace gemmsmith::cuda::sm90
