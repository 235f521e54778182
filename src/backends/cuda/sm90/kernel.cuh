// The Hopper kernel. Its two forms differ only in the Tile, which is swapped in `streaming` kernels and not
// in `tiled` ones.
#pragma once

#include "gemmsmith/stages/sm90/epilogue.cuh"
#include "gemmsmith/stages/sm90/mainloop.cuh"
#include "gemmsmith/stages/sm90/reduce.cuh"
#include "gemmsmith/stages/sm90/roles.cuh"

namespace gemmsmith::cuda::sm90 {

/// `Of::kTile` is the Tile, which nvcc cannot pass to a kernel template directly.
template <class Of, class Scheduler = stages::StaticScheduler>
__global__ __launch_bounds__(Of::kTile.threads(), Of::kTile.blocks_per_sm()) void gemm(
    const __grid_constant__ stages::Params params, const Scheduler scheduler) {
  constexpr stages::Tile T = Of::kTile;
  const stages::Block<T> block(params);
  if (block.is_producer()) {
    stages::produce(block, scheduler);
  } else {
    stages::become_consumer(block);
    stages::MainLoop<T> main_loop(block);
    stages::TileEpilogue<T> epilogue(block);
    for (auto queue = block.queue(scheduler); !queue.empty();) {
      const stages::Job job = block.pop(queue);
      stages::Sums<T> sums;
      main_loop.run(job, sums);
      epilogue.run(job, sums, stages::reduce(block, job, sums));
    }
  }
}

}  // namespace gemmsmith::cuda::sm90
