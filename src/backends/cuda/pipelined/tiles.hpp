// The tiles of the pipelined kernels. The matrix instruction's 16 rows are weights and its 8 columns tokens,
// so packed 4-bit weights are fragments already, and a tile can be few tokens high.
#pragma once

#include <algorithm>
#include <array>

#include "gemmsmith/stages/sm90/math.hpp"

namespace gemmsmith::cuda::pipelined {

using stages::Math;

/// What a block may take on every card from sm_80 on. Ada and the small Blackwells have no more.
inline constexpr int kMostSharedBytes = 99 * 1024;

struct Tile {
  Math math;
  int m;
  int n;
  int warps_m;
  int warps_n;
  int warps_k;  ///< A step along K has a panel for each of them.

  [[nodiscard]] constexpr stages::LoopTraits loop() const { return traits_of(math); }
  /// Its fragments go from shared memory straight to the matrix unit.
  [[nodiscard]] constexpr bool is_plain() const { return !loop().dequantizes && !loop().promotes; }
  [[nodiscard]] constexpr int threads() const { return 32 * warps_m * warps_n * warps_k; }
  /// A warp multiplies this many slabs of 16 lines by this many octets of tokens.
  [[nodiscard]] constexpr int slabs() const { return n / warps_n / 16; }
  [[nodiscard]] constexpr int octets() const { return m / warps_m / 8; }

  [[nodiscard]] constexpr int weight_bytes() const { return loop().weight_line_bytes; }
  [[nodiscard]] constexpr int step_k() const { return warps_k * loop().panel_k; }
  /// A stage holds a step's panels of weights, and then those of tokens.
  [[nodiscard]] constexpr int tokens_offset() const { return warps_k * n * weight_bytes(); }
  [[nodiscard]] constexpr int stage_bytes() const {
    return tokens_offset() + warps_k * loop().token_panels * m * stages::kPanelBytes;
  }
  [[nodiscard]] constexpr int stages() const { return kMostSharedBytes / stage_bytes(); }
  [[nodiscard]] constexpr int shared_bytes() const { return stages() * stage_bytes(); }

  /// The sums leave through the stages' memory, in windows of this many tokens.
  [[nodiscard]] constexpr int window_rows() const { return std::min(m, 64); }
  [[nodiscard]] constexpr int windows() const { return m / window_rows(); }
};

// clang-format off
/// This one list drives the build, the search and the tests.
inline constexpr auto kTiles = std::to_array<Tile>({
    {Math::half, 32, 64, 1, 4, 2},   {Math::half, 32, 128, 1, 8, 1},  {Math::half, 64, 128, 2, 4, 1},
    {Math::half, 128, 128, 2, 4, 1}, {Math::half, 128, 256, 2, 4, 1},
    {Math::int8, 32, 64, 1, 4, 2},   {Math::int8, 64, 128, 2, 4, 1},  {Math::int8, 128, 256, 2, 4, 1},
    {Math::fp8, 32, 64, 1, 2, 2},    {Math::fp8, 64, 128, 2, 4, 1},
    {Math::int4, 16, 128, 1, 4, 2},  {Math::int4, 32, 128, 1, 4, 2},  {Math::int4, 64, 128, 1, 4, 2},
    {Math::int4, 64, 256, 1, 8, 1},  {Math::int4, 128, 256, 1, 8, 1},
    {Math::mxfp4, 16, 128, 1, 4, 2}, {Math::mxfp4, 32, 128, 1, 4, 2}, {Math::mxfp4, 64, 128, 1, 4, 2},
    {Math::mxfp4, 64, 256, 1, 8, 1},
    {Math::nvfp4, 16, 128, 1, 4, 2}, {Math::nvfp4, 32, 128, 1, 4, 2}, {Math::nvfp4, 64, 128, 1, 4, 2},
    {Math::nvfp4, 64, 256, 1, 8, 1},
    {Math::bytes, 32, 128, 1, 4, 1}, {Math::bytes, 64, 128, 2, 4, 1}, {Math::bytes, 64, 256, 1, 8, 1},
});
// clang-format on

/// A tile's kernel holds its main loop in each form, so that they share the rest of the code.
struct Form {
  bool f16 = false;              ///< The tokens are f16, not bf16.
  bool integer_weights = false;  ///< 8-bit weights beside them are INT8, not E4M3.
};

}  // namespace gemmsmith::cuda::pipelined
