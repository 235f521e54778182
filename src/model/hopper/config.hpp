// One way to run a problem on Hopper, and its name.
#pragma once

#include <cstddef>
#include <optional>

#include "gemmsmith/solution.hpp"
#include "model/hopper/tiles.hpp"

namespace gemmsmith::model::hopper {

using stages::Tuning;

struct Config {
  std::size_t instance = 0;  ///< In `kTiles`.
  Tuning tuning;
  bool row_major_scales = false;  ///< The tokens' block scales are read as they lie, not transposed first.

  [[nodiscard]] constexpr const Tile& tile() const { return kTiles[instance]; }
};

/// As in `cuda.tiled_128x256w2.stages4_clusterm2_group8`. Knobs at their defaults are left out.
Solution to_solution(const Config& config);

/// Nothing if the kernel is not one of `kTiles`. Throws Unsupported for an unknown knob.
std::optional<Config> to_config(const Solution& solution);

}  // namespace gemmsmith::model::hopper
