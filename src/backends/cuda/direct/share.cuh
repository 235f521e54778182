// A block's share of the weights, and a thread's place in it.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/direct/params.hpp"
#include "gemmsmith/stages/ptx/control.cuh"
#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/sm90/params.hpp"
#include "model/hopper/direct.hpp"

namespace gemmsmith::cuda::direct {

namespace ptx = stages::ptx;
using model::hopper::DirectTile;

/// In the matrix instruction's layout: a slab's rows are 8 pairs' first lines, then their second ones. All
/// slabs of one octet of tokens come before those of the next.
template <DirectTile T>
using Sums = std::conditional_t<T.loop().integer_sums, int, float>[T.octets() * T.slabs()][4];

/// A lane's part of each octet's two halves of a panel of 128.
template <DirectTile T>
using TokenFragments = std::uint32_t[T.octets()][2][8];

template <DirectTile T>
struct Share {
  const Params& params;
  /// Uniform, except where the loop has no register to hold it in.
  const std::uint32_t warp = T.slabs() < 4 ? ptx::held(threadIdx.x / 32) : threadIdx.x / 32;
  const std::uint32_t lane = threadIdx.x % 32;
  const std::uint32_t first_pair = blockIdx.x * params.pairs_each + min(blockIdx.x, params.blocks_with_more);
  const std::uint32_t pairs = params.pairs_each + (blockIdx.x < params.blocks_with_more ? 1 : 0);

  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t tokens() const { return params.formula.d.rows; }

  /// Whether this lane's row of a slab exists. Only the last slab can be short.
  [[nodiscard]] GEMMSMITH_DEVICE bool has_row(int slab) const {
    return slab + 1 < T.slabs() || 8 * slab + lane / 4 < pairs;
  }

  [[nodiscard]] GEMMSMITH_DEVICE static const std::uint8_t* line_of(const Input& input, std::uint32_t line) {
    return ptx::skip_bytes(input.data + blockIdx.y * input.batch_stride, line, input.line_stride);
  }

  /// From this lane's first line to the one in a slab's upper or lower half.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t lines_to(int slab, int half) const {
    return 8 * slab + half * params.pairs;
  }

  /// L2 is coherent, so this is safe even while the previous kernel writes the weights. Plain weights are
  /// contiguous along a line, packed ones across a panel.
  GEMMSMITH_DEVICE void prefetch_weights() const {
    if (params.prefetched_panels == 0) return;
    const std::uint32_t runs = params.packed ? params.prefetched_panels : pairs;
    const std::uint32_t bytes = (params.packed ? pairs : params.prefetched_panels) * T.weight_line_bytes();
    const std::uint32_t stride = params.packed ? params.b.panel_stride : params.b.line_stride;
#pragma unroll 1
    for (std::uint32_t i = warp; i < 2 * runs; i += T.warps()) {
      const std::uint8_t* from =
          ptx::skip_bytes(line_of(params.b, first_pair + i % 2 * params.pairs), i / 2, stride);
      if (ptx::elect_one()) ptx::prefetch_bytes(from, bytes, stages::kEvictFirst);
    }
  }

  /// Lets the next kernel start, once `panel` is near enough to the end.
  GEMMSMITH_DEVICE void reach(std::uint32_t panel) const {
    if (panel >= params.admitting_panel) ptx::let_next_kernel_start();
  }
};

}  // namespace gemmsmith::cuda::direct
