// Draws all of a block's weights into L2 while the previous kernel runs.
#pragma once

#include "backends/cuda/router/place.cuh"

namespace gemmsmith::cuda::router {

/// L2 is coherent, so this is safe even while that kernel writes the weights. The warps of the first tokens
/// take turns.
template <Tile T>
GEMMSMITH_DEVICE void prefetch_weights(const Place<T>& place) {
  constexpr std::uint32_t kPanelsEach = kLanes / T.n;
  const Params& params = place.params;
  const std::uint32_t line = place.first_line + place.lane % T.n;
  if (place.first_token != 0 || line >= params.b.lines) return;
  const std::uint8_t* const from = skip_bytes(params.b.data, line, params.b.line_stride);
  const std::uint32_t start = clocks();
#pragma unroll 1
  for (std::uint32_t turn = place.warp_k;; turn += 1U << params.log_warps_k) {
    const std::uint32_t panel = place.begin / kPanelK + turn * kPanelsEach + place.lane / T.n;
    if (panel * kPanelK >= place.end) return;
    while (clocks() - start < turn * params.prefetch_pace) {
    }
    prefetch_line(skip_bytes(from, panel, params.b.panel_stride));
  }
}

}  // namespace gemmsmith::cuda::router
