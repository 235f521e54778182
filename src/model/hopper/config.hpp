// One way to run a problem on Hopper, and its name.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "gemmsmith/solution.hpp"
#include "gemmsmith/stages/common/schedule.hpp"
#include "model/hopper/tiles.hpp"

namespace gemmsmith::model::hopper {

using stages::Tuning;

struct Config {
  std::size_t instance = 0;  ///< In `kTiles`.
  Tuning tuning;
  bool row_major_scales = false;  ///< The tokens' block scales are read as they lie, not transposed first.

  [[nodiscard]] constexpr const Tile& tile() const { return kTiles[instance]; }
};

/// The blocks along M and along N of each cluster that the search tries.
inline constexpr std::array<std::pair<std::uint32_t, std::uint32_t>, 5> kClusters = {
    {{1, 1}, {2, 1}, {1, 2}, {1, 4}, {4, 1}}};

/// How a kernel divides the work: a Config before its pipeline of stages and its order of tiles are chosen.
struct Division {
  std::size_t instance = 0;
  Tuning tuning;
  stages::Schedule tiling;            ///< Without workers, and in steps of one panel.
  std::uint32_t active_clusters = 1;  ///< For its clusters.

  /// Within a single wave the order decides only which blocks start side by side. Those that read the same
  /// tokens then stay in step, and L2 merges their requests.
  [[nodiscard]] constexpr bool runs_in_rows() const {
    return tiling.tiles_m > 1 && (tuning.cluster_k > 1 || tiling.tiles() <= active_clusters);
  }
};

/// As in `cuda.tiled_128x256w2.stages4_clusterm2_group8`. Knobs at their defaults are left out.
Solution to_solution(const Config& config);

/// Nothing if the kernel is not one of `kTiles`. Throws Unsupported for an unknown knob.
std::optional<Config> to_config(const Solution& solution);

}  // namespace gemmsmith::model::hopper
