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
  constexpr int kHeld = T.held_windows();
  const stages::Block<T> block(params);
  if (block.is_producer()) {
    stages::produce(block, scheduler);
  } else {
    stages::become_consumer(block);
    stages::MainLoop<T> main_loop(block);
    stages::TileEpilogue<T> epilogue(block);
    stages::HeldWindows<T, kHeld> held;
    for (auto queue = block.queue(scheduler); !queue.empty();) {
      const stages::Job job = block.pop(queue);
      stages::Sums<T> sums;
      if constexpr (kHeld > 0) {
        main_loop.run(job, sums, [&] { held.store_next(block); });
        held.store_rest(block);
      } else {
        main_loop.run(job, sums);
      }
      held =
          epilogue.template run_holding<kHeld>(job, sums, stages::reduce(block, job, sums), !queue.empty());
    }
  }
}

}  // namespace gemmsmith::cuda::sm90
