// A block's last warpgroup produces: it fetches inputs and gives its registers to the consumers, who
// multiply.
#pragma once

#include "gemmsmith/stages/sm90/load.cuh"
#include "gemmsmith/stages/sm90/scales.cuh"

namespace gemmsmith::stages {

template <bool Weights, Tile T, typename Scheduler>
GEMMSMITH_DEVICE void load(const Block<T>& block, const Scheduler& scheduler) {
  const auto queue = block.queue(scheduler);
  if (Scheduler::kReadsDeviceMemory && queue.empty()) return block.await_barriers();
  Loader<T, Weights, decltype(block.queue(scheduler))> loader(block, queue);
  block.await_barriers();
  if (ptx::elect_one()) loader.run();
}

/// A block that starts late must not lose time over this, so it is not the loader's work.
template <Tile T, typename Scheduler>
GEMMSMITH_DEVICE void prefetch_weights(const Block<T>& block, const Scheduler& scheduler) {
  if (Scheduler::kReadsDeviceMemory || block.params.early_weights || block.params.tuning.prefetch == 0)
    return;
  const auto queue = block.queue(scheduler);
  if (ptx::elect_one()) Loader<T, true, decltype(block.queue(scheduler))>(block, queue).prefetch();
  __syncwarp();
}

/// The producers' whole life. Weights and tokens have a warp each, since only the tokens must wait for the
/// previous kernel.
template <Tile T, typename Scheduler = StaticScheduler>
GEMMSMITH_DEVICE void produce(const Block<T>& block, const Scheduler& scheduler = {}) {
  ptx::shrink_registers<T.producer_registers()>();
  const std::uint32_t role = block.warp - T.warps();
  if (role == 0) {
    load<true>(block, scheduler);
  } else if (role == 1) {
    load<false>(block, scheduler);
  } else {
    block.await_barriers();
    if (role == 3) prefetch_weights(block, scheduler);
    ScaleLoader<T>(block, role - 2).run(scheduler);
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
