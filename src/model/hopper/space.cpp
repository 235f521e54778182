#include "model/hopper/space.hpp"

#include <algorithm>
#include <utility>

#include "gemmsmith/stages/fit.hpp"
#include "model/hopper/cost.hpp"

namespace gemmsmith::model::hopper {
namespace {

using stages::ceil_div;

/// That are drawn into L2 for each block while the previous kernel ends. More would delay that kernel.
constexpr int kPrefetchBytes = 28 * 1024;
/// About the time that the next kernel takes to start.
constexpr int kLeadPanels = 8;
/// A band of this many tokens makes a wave about square, which needs the fewest bytes from memory.
constexpr int kBandTokens = 2048;

constexpr std::array<std::pair<int, int>, 4> kClusters = {{{1, 1}, {2, 1}, {1, 2}, {1, 4}}};

bool suits(const Problem& problem, const Tile& tile) {
  if (stages::why_not(problem, tile.math) != nullptr || stages::why_not(problem, tile) != nullptr)
    return false;
  // Tiles of few tokens exist only for promoted sums, so those are the ones that every M can have.
  if (tile.math == Math::fp8_fast && problem.numerics.batch_invariant) return false;
  // Tiles of 64 tokens come in the most widths, so they may share out the weights best however few the tokens
  // are.
  const bool always_fits =
      tile.m == 8 || (tile.m == 64 && (!tile.swapped || stages::tokens_transposed(problem)));
  const bool too_high = !always_fits && problem.m <= tile.m / (tile.m > 32 ? 2 : 4);
  const bool too_low = tile.m <= 64 && problem.m > (tile.m < 64 ? 2 : 16) * std::int64_t{tile.m};
  return !too_high && !too_low;
}

class SpaceBuilder {
 public:
  SpaceBuilder(const Problem& problem, const Device& device, std::vector<Config>& configs)
      : problem_(problem), device_(device), configs_(configs) {}

  void add_clusters(Config config) {
    const Tile& tile = config.tile();
    Tuning& tuning = config.tuning;
    for (const auto& [along_m, along_n] : kClusters) {
      if (along_m > 1 && problem_.m <= std::int64_t{tile.m} * (along_m - 1)) continue;
      if (along_n > 1 && (problem_.m <= 8 || problem_.n <= std::int64_t{tile.n} * (along_n - 1))) continue;
      tuning.cluster_m = along_m;
      tuning.cluster_n = along_n;
      tuning.group = band_height(tile, tuning);
      add_splits(config);
    }
  }

 private:
  /// Within a single wave the order decides only which blocks start side by side. Those that read the same
  /// tokens then stay in step, and L2 merges their requests.
  [[nodiscard]] int band_height(const Tile& tile, const Tuning& tuning) const {
    const stages::Schedule schedule = stages::tile_problem(problem_, tile, tuning);
    if (schedule.tiles_m > 1 && schedule.tiles() <= seats(device_, tuning.sharing_blocks())) return 1;
    return schedule.tiles_m > 8 ? kBandTokens / (tile.m * tuning.cluster_m) : Tuning{}.group;
  }

  void add_splits(const Config& whole) {
    const Tile& tile = whole.tile();
    const int sharing = whole.tuning.sharing_blocks();
    const stages::Schedule schedule = stages::tile_problem(problem_, tile, whole.tuning);
    const std::int64_t tiles = schedule.tiles();
    const std::int64_t places = seats(device_, sharing);
    // Large clusters leave multiprocessors idle, which only a single wave can afford.
    if (sharing > 2 && tiles > places) return;
    const auto with = [&](int Tuning::* knob, std::int64_t value) {
      Config config = whole;
      config.tuning.*knob = static_cast<int>(value);
      add_rings(config, schedule);
    };
    if (tiles * sharing * 5 > device_.compute_units || problem_.numerics.batch_invariant ||
        schedule.k_steps < 32) {
      add_rings(whole, schedule);
    }
    for (const int parts : {2, 3, 4, 5, 6, 8}) {
      if (sharing * parts > stages::kMaxClusterBlocks) break;
      // Conversion makes MXFP4 want every warp that fits. Otherwise the second half is for the next kernel.
      const int residents = tile.math == Math::mxfp4 || tile.m <= 32 ? tile.blocks_per_sm() : 1;
      if (tiles <= residents * seats(device_, sharing * parts)) with(&Tuning::cluster_k, parts);
    }
    if (sharing > 2) return;
    if (tiles * 8 < places) with(&Tuning::split_k, std::min<std::int64_t>(places / tiles, 32));
    if (tiles > places && tile.blocks_per_sm() == 2) with(&Tuning::residents, 2);
    if (tiles % places != 0 && tiles < 16 * places) {
      with(&Tuning::stream_k, 1);
      if (tiles > places && schedule.tiles_m == 1) with(&Tuning::stream_k, 2);
    }
  }

  /// As deep as shared memory allows, and, where two blocks can share a multiprocessor, as half of it does.
  void add_rings(Config config, const stages::Schedule& schedule) {
    const Tile& tile = config.tile();
    Tuning& tuning = config.tuning;
    const int limit = static_cast<int>(device_.l1_bytes);
    const auto panels_of_block = static_cast<int>(schedule.k_steps) / (tuning.cluster_k * tuning.split_k);
    const bool crowded = tuning.residents > 1 ||
                         (tuning.cluster_k > 1 && schedule.tiles() > seats(device_, tuning.cluster_blocks()));
    tuning.evict_first = schedule.tiles_m <= (tuning.stream_k > 0 ? 1 : 2);
    for (int blocks = crowded ? 2 : 1; blocks <= tile.blocks_per_sm(); ++blocks) {
      const int budget = (limit - (blocks - 1) * 1024) / blocks;
      // Longer runs of each line suit DRAM, and fewer steps suit the loaders.
      tuning.panels = 1;
      while (tuning.panels < 4 && 10 * tuning.panels * tile.panel_bytes() <= budget &&
             8 * tuning.panels <= panels_of_block) {
        tuning.panels *= 2;
      }
      const int step_bytes = tuning.panels * tile.n * tile.weight_line_bytes();
      // Widening MXFP4 needs every issue slot, so an early neighbour costs more than it brings.
      const bool widens = tile.math == Math::mxfp4;
      tuning.prefetch = widens ? 0 : std::max(1, (kPrefetchBytes + step_bytes / 2) / step_bytes);
      tuning.lead = ceil_div(widens ? kLeadPanels / 2 : kLeadPanels, tuning.panels);
      tuning.stages = std::min(stages::kMaxStages, budget / (tile.panel_bytes() * tuning.panels));
      while (tuning.stages >= 3 && !fits(config, budget)) --tuning.stages;
      if (tuning.stages >= 3 && stages::why_not(problem_, tile, tuning, limit) == nullptr)
        configs_.push_back(config);
    }
  }

  [[nodiscard]] bool fits(const Config& config, int budget) const {
    return std::cmp_less_equal(
        stages::shared_layout(config.tile(), config.tuning, stages::block_scaled(problem_), budget).bytes,
        budget);
  }

  const Problem& problem_;
  const Device& device_;
  std::vector<Config>& configs_;
};

}  // namespace

std::vector<Config> search_space(const Problem& problem, const Device& device) {
  std::vector<Config> configs;
  for (std::size_t instance = 0; instance < kTiles.size(); ++instance) {
    if (suits(problem, kTiles[instance]))
      SpaceBuilder(problem, device, configs).add_clusters({.instance = instance});
  }
  return configs;
}

}  // namespace gemmsmith::model::hopper
