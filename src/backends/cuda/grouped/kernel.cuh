// The grouped kernel. Its consumers are the dense kernel's, but its jobs and its producers are its own.
#pragma once

#include "backends/cuda/grouped/load.cuh"
#include "backends/cuda/grouped/scales.cuh"
#include "backends/cuda/grouped/tiles.hpp"
#include "gemmsmith/stages/sm90/epilogue.cuh"
#include "gemmsmith/stages/sm90/mainloop.cuh"
#include "gemmsmith/stages/sm90/reduce.cuh"
#include "gemmsmith/stages/sm90/roles.cuh"

namespace gemmsmith::cuda::grouped {

/// wgmma's width is part of the instruction, so this picks among copies of the loop. Below half the tile the
/// weights take longer than the arithmetic, and the copies lie further apart.
template <Tile T, int Width = T.m>
GEMMSMITH_DEVICE void multiply_tokens(stages::MainLoop<T>& main_loop, const Job& job, stages::Sums<T>& sums) {
  constexpr int kNarrower = Width - (2 * Width > T.m ? 1 : 2) * T.width_step;
  if constexpr (kNarrower > 0) {
    if (job.tokens <= kNarrower) return multiply_tokens<T, kNarrower>(main_loop, job, sums);
  }
  stages::Sums<T, Width> narrow;
  main_loop.run(job, narrow);
  sums.take(narrow);
}

template <Tile T>
GEMMSMITH_DEVICE void consume(const Block<T>& block) {
  stages::become_consumer(block);
  stages::MainLoop<T> main_loop(block);
  stages::TileEpilogue<T> epilogue(block);
  for (Queue<T> queue; !queue.empty();) {
    Job job = queue.pop();
    stages::Sums<T> sums;
    if constexpr (T.width_step != 0) {
      multiply_tokens(main_loop, job, sums);
    } else if constexpr (!T.swapped) {
      if (job.tokens <= block.warp / 4 * 64) {
        main_loop.skip(job);
        epilogue.skip();
        continue;
      }
      main_loop.run(job, sums);
    } else {
      main_loop.run(job, sums);
    }
    job = queue.current();
    epilogue.run(job, sums,
                 job.work.parts == 1 || stages::reduce_in_workspace(block, as_part(job.work), sums));
  }
}

/// `Of::kTile` is the Tile, which nvcc cannot pass to a kernel template directly.
template <class Of>
__global__ __launch_bounds__(Of::kTile.threads(), Of::kTile.blocks_per_sm()) void grouped_gemm(
    const __grid_constant__ Params params) {
  constexpr Tile T = Of::kTile;
  if (threadIdx.x < 2) ptx::prefetch_map(&params.halves.maps[threadIdx.x]);
  if (threadIdx.x < 2) {
    ptx::barrier_init(JobList::of<T>().barrier(threadIdx.x), 32);
    ptx::publish_barriers();
  }
  const Block<T> block(params);
  if (!block.is_producer()) return consume(block);
  ptx::shrink_registers<T.producer_registers()>();
  block.await_barriers();
  const std::uint32_t role = block.warp - T.warps();
  if (role == 0) {
    load_weights(block);
  } else if (role == 3) {
    ScaleLoader<T>(block).run();
  } else {
    if constexpr (takes_token_boxes(T)) {
      if (params.token_boxes) return load_tokens(block, role - 1);
    }
    gather_tokens(block, 32 * (role - 1) + block.lane);
  }
}

}  // namespace gemmsmith::cuda::grouped
