// The grouped kernels that are built. This one list drives the build, the search and the tests.
#pragma once

#include <array>

#include "gemmsmith/stages/sm90/tile.hpp"

namespace gemmsmith::cuda::grouped {

using stages::Math;
using stages::Tile;

/// Tokens take wgmma's free side, so a group is padded only to the width's step. Each can pair gate and up.
constexpr Tile streaming(Math math, int m, int warpgroups, int width_step = 0) {
  return {math, m, 128 * warpgroups, warpgroups, true, false, true, width_step};
}
/// Large groups, and FP8's promotion, are quicker with the tokens on the fixed side. A warpgroup without
/// tokens rests.
constexpr Tile tiled(Math math, int m, int n) { return {math, m, n, m / 64, false, false, true}; }

// clang-format off
inline constexpr std::array kTiles = {
    streaming(Math::half, 16, 1),  streaming(Math::half, 64, 1, 16), streaming(Math::half, 160, 2, 16),
    tiled(Math::half, 128, 256),
    streaming(Math::int8, 16, 1),  streaming(Math::int8, 64, 1, 16), streaming(Math::int8, 160, 2, 16),
    streaming(Math::fp8, 8, 1),    streaming(Math::fp8, 16, 1),
    tiled(Math::fp8, 64, 128),     tiled(Math::fp8, 128, 128),       tiled(Math::fp8, 128, 192),
    tiled(Math::fp8, 192, 128),
    streaming(Math::mxfp4, 8, 1),  streaming(Math::mxfp4, 16, 1),    streaming(Math::mxfp4, 32, 1),
    streaming(Math::mxfp4, 80, 2), streaming(Math::mxfp4, 144, 2),
    streaming(Math::int4, 16, 1),  streaming(Math::int4, 64, 1),
    streaming(Math::nvfp4, 16, 1), streaming(Math::nvfp4, 64, 1),
    streaming(Math::bytes, 16, 1), streaming(Math::bytes, 64, 1),
    streaming(Math::w4a8, 16, 1),  streaming(Math::w4a8, 64, 1),
};
// clang-format on

/// Fewer tokens are always gathered, since a box would fetch mostly other groups'.
constexpr bool takes_token_boxes(const Tile& tile) { return tile.m >= 128; }

/// A group's rows are shared out among its tiles in multiples of this.
constexpr int row_step(const Tile& tile) {
  if (!tile.swapped) return 64;
  return tile.width_step != 0 ? tile.width_step : 8;
}

}  // namespace gemmsmith::cuda::grouped
