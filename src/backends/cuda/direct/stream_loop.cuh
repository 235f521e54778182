// The main loop for weights of 8 and 16 bits. Its policy is a lane's part of a panel.
#pragma once

#include "backends/cuda/direct/share.cuh"

namespace gemmsmith::cuda::direct {

/// The warps take the panels in turn. `meanwhile` is called once the first loads are on their way.
template <class Panel, DirectTile T, typename Meanwhile>
GEMMSMITH_DEVICE void stream_loop(const Share<T>& share, Sums<T>& sums, Meanwhile meanwhile) {
  constexpr std::uint32_t kRound = T.round();
  const std::uint32_t end = share.params.panels;
  Panel panels[T.depth];
  share.prefetch_weights();
  Panel::prefetch_scales(share);
  if (!share.params.early_weights) ptx::wait_for_previous_kernel();
#pragma unroll
  for (int i = 0; i < T.depth; ++i) {
    if (share.warp + i * T.warps() < end) panels[i].load_weights(share, share.warp + i * T.warps());
  }
  ptx::wait_for_previous_kernel();
#pragma unroll
  for (int i = 0; i < T.depth; ++i) {
    if (share.warp + i * T.warps() < end) panels[i].load_rest(share, share.warp + i * T.warps());
  }
  meanwhile();
  for (std::uint32_t panel = share.warp;;) {
    share.reach(panel);
#pragma unroll
    for (int i = 0; i < T.depth; ++i, panel += T.warps()) {
      if (panel >= end) return;
      panels[i].add_to(share, sums);
      if (panel + kRound >= end) continue;
      panels[i].load_weights(share, panel + kRound);
      panels[i].load_rest(share, panel + kRound);
    }
  }
}

}  // namespace gemmsmith::cuda::direct
