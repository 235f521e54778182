// One way to run a grouped product or a layer of experts on Hopper, and its name.
#pragma once

#include <cstddef>
#include <optional>

#include "backends/cuda/grouped/tiles.hpp"
#include "gemmsmith/solution.hpp"

namespace gemmsmith::cuda::grouped {

struct ProductConfig {
  std::size_t instance = 0;  ///< In `kTiles`.
  /// `split_k` is the most parts that a tile of the ragged wave gets.
  stages::Tuning tuning{};

  [[nodiscard]] constexpr const Tile& tile() const { return kTiles[instance]; }
  [[nodiscard]] constexpr int strip_height() const { return tile().m * tuning.cluster_m; }
};

struct Config {
  ProductConfig first;
  std::optional<ProductConfig> down = std::nullopt;  ///< Only a layer has it.
  int prefetch_mb = 0;         ///< This much of the weights is drawn into L2 during the sort.
  bool copies_tokens = false;  ///< A pass puts the tokens in the rows' order, so that TMA can bring them.
  bool unsorted = false;       ///< Each slot gets tiles of its own.
};

/// As in `cuda.experts_fp8_16x128w1_64x128w1.stages6_downstages3`. Knobs at their defaults are left out.
Solution to_solution(const Config& config);

/// Nothing if the kernel is of another family. Throws Unsupported for an unknown knob.
std::optional<Config> to_config(const Solution& solution);

}  // namespace gemmsmith::cuda::grouped
