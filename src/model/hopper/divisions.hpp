// The ways in which a kernel may divide a problem among its blocks.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "gemmsmith/stages/sm90/fit.hpp"
#include "model/hopper/config.hpp"
#include "model/hopper/cost.hpp"

namespace gemmsmith::model::hopper {

/// Hands each division to a visitor, where the compiler can then tell which knobs are set.
class Divider {
 public:
  Divider(const Problem& problem, const Device& device) : problem_(problem), units_(device.compute_units) {
#pragma GCC unroll 8
    for (int blocks = 1; blocks <= stages::kMaxClusterBlocks; ++blocks)
      active_clusters_[blocks] = count_active_clusters(device, blocks);
  }

  void for_each(std::size_t instance, const auto& visit) const {
    const Tile& tile = kTiles[instance];
    const stages::Schedule blocks = stages::tile_problem(problem_, tile, {});
    const stages::Schedule narrower =
        tile.trim == 0 ? blocks : stages::tile_problem(problem_, tile.trimmed_to(tile.trim + 8), {});
    for (const auto& [along_m, along_n] : kClusters) {
      if (blocks.tiles_m < along_m || blocks.tiles_n < along_n || (along_n > 1 && problem_.m <= 8)) continue;
      Division whole{
          .instance = instance,
          .tuning = {.cluster_m = static_cast<int>(along_m), .cluster_n = static_cast<int>(along_n)},
          .tiling = blocks,
          .active_clusters = active_clusters_[along_m * along_n]};
      whole.tiling.tiles_m = stages::ceil_div(blocks.tiles_m, along_m);
      whole.tiling.tiles_n = stages::ceil_div(blocks.tiles_n, along_n);
      if (!whole.tiling.valid()) continue;
      for_each_split(whole,
                     std::int64_t{stages::ceil_div(narrower.tiles_m, along_m)} *
                         stages::ceil_div(narrower.tiles_n, along_n) * blocks.batches,
                     visit);
    }
  }

 private:
  /// A trimmed tile is tried only where `narrower_tiles`, with 8 columns less, would need a further wave.
  void for_each_split(const Division& whole, std::int64_t narrower_tiles, const auto& visit) const {
    const Tile& tile = kTiles[whole.instance];
    const int sharing = whole.tuning.sharing_blocks();
    const std::uint32_t tiles = whole.tiling.tiles();
    const std::uint32_t places = whole.active_clusters;
    // Large clusters leave multiprocessors idle, which only a single wave can afford.
    if (sharing > 2 && tiles > places) return;
    const auto with = [&](int Tuning::* knob, std::int64_t value) {
      Division division = whole;
      Tuning& tuning = division.tuning;
      tuning.*knob = static_cast<int>(value);
      tuning.evict_first = whole.tiling.tiles_m <= (tuning.stream_k > 0 ? 1 : 2);
      division.active_clusters = active_clusters_[sharing * tuning.cluster_k];
      const std::int64_t wave = std::int64_t{division.active_clusters} * tuning.residents / tuning.split_k;
      const bool fills_waves =
          stages::ceil_div(narrower_tiles, wave) > stages::ceil_div<std::int64_t>(tiles, wave);
      // Stream-K has no waves, but still gains where fewer tokens are padding.
      if (tile.trim == 0 || (tuning.stream_k == 0 ? fills_waves : tile.swapped)) visit(division);
    };
    const bool may_split = !problem_.numerics.batch_invariant;
    if (std::int64_t{tiles} * sharing * 5 > units_ || !may_split || whole.tiling.k_steps < 32)
      with(&Tuning::cluster_k, 1);
    const int blocks_per_sm = kBlocksPerSm[whole.instance];
    // Conversion makes MXFP4 want every warp that fits. Otherwise the second half is for the next kernel.
    const std::uint32_t residents = tile.loop().dequantizes || tile.m <= 32 ? blocks_per_sm : 1;
    for (const int parts : kClusterSplits) {
      const int blocks = sharing * parts;
      if (!may_split || blocks > stages::kMaxClusterBlocks || tiles > residents * active_clusters_[blocks])
        break;
      with(&Tuning::cluster_k, parts);
    }
    if (sharing > 2) return;
    // Clusters of three or more leave multiprocessors idle, which costs MXFP4 more than the workspace does.
    const bool few_tiles = tile.loop().dequantizes ? tiles <= places / 3 : std::int64_t{tiles} * 8 < places;
    if (may_split && few_tiles) with(&Tuning::split_k, std::min(places / tiles, 32U));
    if (tiles > places && blocks_per_sm == 2) with(&Tuning::residents, 2);
    if (may_split && tiles < 16 * places && tiles % places != 0) {
      with(&Tuning::stream_k, 1);
      if (tiles > places && whole.tiling.tiles_m == 1) with(&Tuning::stream_k, 2);
    }
  }

  static constexpr std::array kClusterSplits = {2, 3, 4, 5, 6, 8};

  const Problem& problem_;
  int units_;
  std::array<std::uint32_t, stages::kMaxClusterBlocks + 1>
      active_clusters_{};  ///< By the blocks in a cluster.
};

}  // namespace gemmsmith::model::hopper
