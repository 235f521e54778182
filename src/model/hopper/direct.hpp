// The direct kernels, for a few tokens. Their warps split K and load weights straight into registers, so
// they start sooner than those with a pipeline, and their blocks can be as narrow as 16 lines.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/solution.hpp"
#include "gemmsmith/stages/sm90/tile.hpp"

namespace gemmsmith::model::hopper {

using stages::Math;

/// The narrow side of the matrix instruction.
inline constexpr int kOctet = 8;
/// With more, every block reading all tokens would overload L2.
inline constexpr int kMostDirectTokens = 16;

struct DirectTile {
  Math math = Math::half;
  int n = 16;
  int warpgroups = 4;
  int depth = 1;                      ///< Each warp has this many panels in flight.
  int residents = 2;                  ///< The registers of a multiprocessor hold this many blocks,
  int general_residents = residents;  ///< or this many of the kernel's general form.
  /// Unless 0, a thread takes this many though it needs fewer. Otherwise a block too many would fit, and
  /// blocks would crowd onto the first multiprocessors that the previous kernel leaves.
  int padded_registers = 0;
  int m = kOctet;

  [[nodiscard]] constexpr stages::LoopTraits loop() const { return traits_of(math); }
  [[nodiscard]] constexpr bool has_nibbles() const { return weight_line_bytes() < stages::kPanelBytes; }
  [[nodiscard]] constexpr int warps() const { return 4 * warpgroups; }
  [[nodiscard]] constexpr int threads() const { return 128 * warpgroups; }
  /// A slab is a run of 16 lines.
  [[nodiscard]] constexpr int slabs() const { return n / 16; }
  [[nodiscard]] constexpr int octets() const { return m / kOctet; }
  /// Scaling MXFP4's products, as f16 may need, takes more registers than two octets leave.
  [[nodiscard]] constexpr bool takes_f16() const { return math != Math::mxfp4 || octets() == 1; }
  /// A block has this many panels in flight.
  [[nodiscard]] constexpr int round() const { return warps() * depth; }
  [[nodiscard]] constexpr int panel_k() const { return loop().panel_k; }
  [[nodiscard]] constexpr int weight_line_bytes() const { return loop().weight_line_bytes; }
};

/// Only 4-bit weights gain from these, since wgmma takes them no faster than memory brings them.
constexpr DirectTile tall(Math math, int n, int warpgroups, int residents) {
  return {.math = math, .n = n, .warpgroups = warpgroups, .residents = residents, .m = kMostDirectTokens};
}

// clang-format off
/// This one list drives the build, the search and the tests.
inline constexpr auto kDirectTiles = std::to_array<DirectTile>({
    {Math::half, 16, 2, 2, 3},   {Math::half, 16, 2, 4, 2},  {Math::half, 16, 3, 2, 2},  {Math::half, 16, 4, 4, 1},
    {Math::int8, 16, 2, 2, 3},   {Math::int8, 16, 2, 4, 2},  {Math::int8, 16, 3, 2, 2},  {Math::int8, 16, 4, 4, 1},
    {Math::fp8, 16, 2, 2, 3, 2}, {Math::fp8, 16, 2, 3, 2},   {Math::fp8, 16, 4, 3, 1},   {Math::fp8, 32, 2, 1, 2, 2, 96},
    {Math::mxfp4, 16, 4, 1, 2},  {Math::mxfp4, 32, 2, 1, 2}, {Math::mxfp4, 32, 4, 1, 1}, {Math::mxfp4, 48, 2, 1, 2},
    {Math::mxfp4, 48, 4, 1, 1},  {Math::mxfp4, 64, 2, 1, 2, 1},
    {Math::int4, 16, 4, 1, 2},   {Math::int4, 32, 2, 1, 2},  {Math::int4, 32, 4, 1, 1},  {Math::int4, 48, 2, 1, 2},
    {Math::int4, 48, 4, 1, 1},   {Math::int4, 64, 2, 1, 2, 1},
    {Math::nvfp4, 16, 4, 1, 2},  {Math::nvfp4, 32, 2, 1, 2}, {Math::nvfp4, 32, 4, 1, 1}, {Math::nvfp4, 48, 2, 1, 2},
    {Math::nvfp4, 48, 4, 1, 1},
    {Math::bytes, 16, 4, 1, 2},  {Math::bytes, 32, 2, 1, 2}, {Math::bytes, 48, 2, 1, 2},
    tall(Math::mxfp4, 16, 4, 1), tall(Math::mxfp4, 32, 2, 2), tall(Math::mxfp4, 32, 4, 1), tall(Math::mxfp4, 48, 3, 1),
    tall(Math::int4, 16, 4, 1),  tall(Math::int4, 32, 2, 2),  tall(Math::int4, 32, 4, 1),  tall(Math::int4, 48, 3, 1),
    tall(Math::nvfp4, 16, 4, 1), tall(Math::nvfp4, 32, 2, 2), tall(Math::nvfp4, 32, 4, 1), tall(Math::nvfp4, 48, 3, 1),
});
// clang-format on

/// Null if a direct kernel with this main loop can take the problem as it lies in memory, else the reason.
const char* why_not_direct(const Problem& problem, Math math);
/// The same for one tile, given that its main loop can.
const char* why_not(const Problem& problem, const DirectTile& tile, const Device& device);

/// Each kernel has a second form for f16 weights, block scales, several INT4 scales in a panel, mx scales
/// that do not lie in whole words, or a short last panel.
bool needs_general_form(const Problem& problem);

/// For each product of a batch.
std::int64_t count_blocks(const Problem& problem, const DirectTile& tile, const Device& device);

/// As in `cuda.direct_mxfp4_8x48w4d1`.
Solution direct_solution(std::size_t instance);

/// Nothing if the kernel is not one of `kDirectTiles`. Throws Unsupported for any knob.
std::optional<std::size_t> direct_instance(const Solution& solution);

}  // namespace gemmsmith::model::hopper
