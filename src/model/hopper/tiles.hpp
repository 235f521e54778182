// The Hopper kernels that are built. This one list drives the build, the search and the tests.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <type_traits>

#include "gemmsmith/stages/sm90/tile.hpp"

namespace gemmsmith::model::hopper {

using stages::Math;
using stages::Tile;

/// Weights take wgmma's fixed side, so a tile can be as low as 8 tokens.
constexpr Tile streaming(Math math, int m, int n, int warpgroups) { return {math, m, n, warpgroups, true}; }
constexpr Tile tiled(Math math, int m, int n) { return {math, m, n, m == 256 ? 2 : m / 64, false}; }

/// The same kernel runs every multiple of 8 columns from `least` on, so that the tiles can fill their last
/// wave.
constexpr Tile down_to(int least, Tile tile) {
  tile.narrowings = (tile.columns() - least) / 8;
  return tile;
}

// clang-format off
inline constexpr std::array kKernels = {
    streaming(Math::half, 8, 64, 1),    streaming(Math::half, 8, 128, 1),  streaming(Math::half, 16, 64, 1),
    streaming(Math::half, 16, 128, 1),  streaming(Math::half, 32, 64, 1),  streaming(Math::half, 32, 128, 2),
    down_to(40, streaming(Math::half, 64, 64, 1)),    down_to(72, streaming(Math::half, 96, 64, 1)),
    down_to(104, streaming(Math::half, 128, 64, 1)),  down_to(136, streaming(Math::half, 160, 64, 1)),
    down_to(48, streaming(Math::half, 64, 128, 2)),   down_to(72, streaming(Math::half, 96, 128, 2)),
    down_to(104, streaming(Math::half, 128, 128, 2)), down_to(136, streaming(Math::half, 192, 128, 2)),
    down_to(200, streaming(Math::half, 256, 128, 2)), down_to(72, streaming(Math::half, 128, 192, 3)),
    down_to(136, streaming(Math::half, 192, 192, 3)), down_to(80, streaming(Math::half, 128, 256, 2)),
    down_to(136, streaming(Math::half, 160, 256, 2)),
    down_to(24, tiled(Math::half, 64, 32)),    down_to(40, tiled(Math::half, 64, 48)),
    down_to(56, tiled(Math::half, 64, 80)),    down_to(88, tiled(Math::half, 64, 96)),
    down_to(104, tiled(Math::half, 64, 112)),  down_to(120, tiled(Math::half, 64, 128)),
    down_to(40, tiled(Math::half, 128, 64)),   down_to(72, tiled(Math::half, 128, 80)),
    down_to(88, tiled(Math::half, 128, 96)),   down_to(104, tiled(Math::half, 128, 112)),
    down_to(120, tiled(Math::half, 128, 128)), down_to(136, tiled(Math::half, 128, 160)),
    down_to(168, tiled(Math::half, 128, 192)), down_to(200, tiled(Math::half, 128, 224)),
    down_to(232, tiled(Math::half, 128, 256)), down_to(80, tiled(Math::half, 192, 128)),
    down_to(136, tiled(Math::half, 192, 192)), tiled(Math::half, 256, 128),
    down_to(136, tiled(Math::half, 256, 160)),

    streaming(Math::fp8, 8, 64, 1),   streaming(Math::fp8, 8, 128, 2),  streaming(Math::fp8, 32, 64, 1),
    streaming(Math::fp8, 32, 128, 2), streaming(Math::fp8, 64, 64, 1), streaming(Math::fp8, 16, 64, 1),
    tiled(Math::fp8, 64, 48),    tiled(Math::fp8, 64, 80),    tiled(Math::fp8, 64, 96),    tiled(Math::fp8, 64, 112),
    tiled(Math::fp8, 64, 128),   tiled(Math::fp8, 128, 64),   tiled(Math::fp8, 128, 80),   tiled(Math::fp8, 128, 96),
    tiled(Math::fp8, 128, 112),  tiled(Math::fp8, 128, 128),  tiled(Math::fp8, 128, 160),  tiled(Math::fp8, 128, 192),
    tiled(Math::fp8, 256, 128),
    tiled(Math::fp8_fast, 128, 128), tiled(Math::fp8_fast, 128, 256),

    streaming(Math::int8, 8, 64, 1),   streaming(Math::int8, 8, 128, 1), streaming(Math::int8, 32, 64, 1),
    streaming(Math::int8, 32, 128, 2), streaming(Math::int8, 64, 64, 1),
    tiled(Math::int8, 64, 48),   tiled(Math::int8, 64, 80),   tiled(Math::int8, 64, 96),   tiled(Math::int8, 64, 112),
    tiled(Math::int8, 64, 128),  tiled(Math::int8, 128, 80),  tiled(Math::int8, 128, 96),  tiled(Math::int8, 128, 128),
    tiled(Math::int8, 128, 160), tiled(Math::int8, 128, 192), tiled(Math::int8, 128, 224), tiled(Math::int8, 128, 256),

    streaming(Math::mxfp4, 32, 64, 1),   streaming(Math::mxfp4, 32, 128, 1), streaming(Math::mxfp4, 32, 128, 2),
    streaming(Math::mxfp4, 64, 128, 2),  streaming(Math::mxfp4, 128, 128, 2), streaming(Math::mxfp4, 128, 192, 3),
    streaming(Math::mxfp4, 128, 256, 2), streaming(Math::mxfp4, 64, 128, 1),

    streaming(Math::int4, 32, 64, 1),    streaming(Math::int4, 32, 128, 1),  streaming(Math::int4, 32, 128, 2),
    streaming(Math::int4, 64, 128, 2),   streaming(Math::int4, 128, 128, 2), streaming(Math::int4, 128, 192, 3),
    streaming(Math::int4, 128, 256, 2),  streaming(Math::int4, 64, 128, 1),

    streaming(Math::nvfp4, 32, 64, 1),   streaming(Math::nvfp4, 32, 128, 1),  streaming(Math::nvfp4, 32, 128, 2),
    streaming(Math::nvfp4, 64, 128, 2),  streaming(Math::nvfp4, 128, 128, 2), streaming(Math::nvfp4, 128, 192, 3),
    streaming(Math::nvfp4, 128, 256, 2), streaming(Math::nvfp4, 64, 128, 1),

    streaming(Math::bytes, 32, 64, 1),   streaming(Math::bytes, 32, 128, 1),  streaming(Math::bytes, 64, 128, 2),
    streaming(Math::bytes, 128, 128, 2), streaming(Math::bytes, 128, 256, 2), streaming(Math::bytes, 64, 128, 1),

    streaming(Math::w4a8, 32, 128, 1),   streaming(Math::w4a8, 64, 128, 2),   streaming(Math::w4a8, 128, 128, 2),
    streaming(Math::w4a8, 128, 256, 2),  streaming(Math::w4a8, 256, 128, 2),
};
// clang-format on

/// Every width of every kernel.
inline constexpr auto kTiles = [] {
  constexpr auto kCount =
      std::accumulate(kKernels.begin(), kKernels.end(), kKernels.size(),
                      [](std::size_t sum, const Tile& tile) { return sum + tile.narrowings; });
  std::array<Tile, kCount> all{};
  auto* next = all.begin();
  for (const Tile& kernel : kKernels) {
    for (int steps = kernel.narrowings; steps >= 0; --steps) *next++ = kernel.trimmed_to(8 * steps);
  }
  return all;
}();

/// For what the search asks often.
template <typename Fact>
constexpr auto of_each_tile(Fact fact) {
  std::array<std::invoke_result_t<Fact, const Tile&>, kTiles.size()> all{};
  std::ranges::transform(kTiles, all.begin(), fact);
  return all;
}

inline constexpr auto kBlocksPerSm = of_each_tile(&Tile::blocks_per_sm);

}  // namespace gemmsmith::model::hopper
