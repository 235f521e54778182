#include "model/hopper/space.hpp"

#include <algorithm>
#include <utility>

#include "gemmsmith/stages/fit.hpp"
#include "model/hopper/cost.hpp"

namespace gemmsmith::model::hopper {
namespace {

using stages::ceil_div;

bool suits(const Problem& problem, const Tile& tile) {
  if (stages::why_not(problem, tile.math) != nullptr || stages::why_not(problem, tile) != nullptr)
    return false;
  // Tiles of few tokens exist only for promoted sums, so those are the ones that every M can have.
  if (tile.math == Math::fp8_fast && problem.numerics.batch_invariant) return false;
  const int lowest = stages::tokens_transposed(problem) ? 64 : 32;
  const bool too_high =
      tile.m > lowest ? problem.m <= tile.m / 2 : problem.m <= tile.m / 4 && tile.m > 8 && lowest == 32;
  const bool too_low = tile.m <= 64 && problem.m > (tile.m < 64 ? 2 : 8) * std::int64_t{tile.m};
  return !too_high && !too_low;
}

class SpaceBuilder {
 public:
  SpaceBuilder(const Problem& problem, const Device& device) : problem_(problem), device_(device) {}

  std::vector<Config> build() && {
    for (std::size_t instance = 0; instance < kTiles.size(); ++instance) {
      if (suits(problem_, kTiles[instance])) add_clusters({.instance = instance});
    }
    return std::move(configs_);
  }

 private:
  void add_clusters(Config config) {
    const Tile& tile = config.tile();
    for (const auto& [along_m, along_n] : {std::pair{1, 1}, {2, 1}, {1, 2}}) {
      if (along_m > 1 && problem_.m <= tile.m) continue;
      if (along_n > 1 && (tile.m < 64 || problem_.n <= tile.n)) continue;
      config.tuning.cluster_m = along_m;
      config.tuning.cluster_n = along_n;
      add_splits(config);
    }
  }

  void add_splits(const Config& whole) {
    add_rings(whole);
    const auto with = [&](int Tuning::* knob, int value) {
      Config config = whole;
      config.tuning.*knob = value;
      add_rings(config);
    };
    const std::int64_t blocks =
        std::int64_t{stages::tile_problem(problem_, whole.tile(), whole.tuning).tiles()} *
        whole.tuning.sharing_blocks();
    const std::int64_t units = device_.compute_units;
    const std::int64_t room = units * whole.tile().blocks_per_sm();
    for (const int parts : {2, 3, 4, 6, 8}) {
      if (blocks * parts <= room) with(&Tuning::cluster_k, parts);
    }
    if (blocks * 8 < units)
      with(&Tuning::split_k, static_cast<int>(std::min<std::int64_t>(units / blocks, 32)));
    if (blocks % units != 0 && blocks < 16 * units) {
      with(&Tuning::stream_k, 1);
      if (blocks > units) with(&Tuning::stream_k, 2);
    }
  }

  /// As deep as shared memory allows, and, where two blocks can share a multiprocessor, as half of it does.
  void add_rings(Config config) {
    const Tile& tile = config.tile();
    Tuning& tuning = config.tuning;
    const int panel_bytes = tile.panel_bytes();
    const int limit = static_cast<int>(device_.l1_bytes);
    tuning.panels = panel_bytes <= 12 * 1024 ? 2 : 1;
    tuning.evict_first = problem_.m <= std::int64_t{tile.m} * tuning.cluster_m;
    tuning.prefetch = ceil_div(64 * 1024, tile.n * stages::kPanelBytes * tuning.panels);
    for (int blocks = 1; blocks <= tile.blocks_per_sm(); ++blocks) {
      const int budget = (limit - (blocks - 1) * 1024) / blocks;
      tuning.stages = std::min(stages::kMaxStages, budget / (panel_bytes * tuning.panels));
      while (tuning.stages >= 3 &&
             std::cmp_greater(
                 stages::shared_layout(tile, tuning, stages::block_scaled(problem_), budget).bytes, budget)) {
        --tuning.stages;
      }
      if (tuning.stages >= 3 && stages::why_not(problem_, tile, tuning, limit) == nullptr)
        configs_.push_back(config);
    }
  }

  const Problem& problem_;
  const Device& device_;
  std::vector<Config> configs_;
};

}  // namespace

std::vector<Config> search_space(const Problem& problem, const Device& device) {
  return SpaceBuilder(problem, device).build();
}

}  // namespace gemmsmith::model::hopper
