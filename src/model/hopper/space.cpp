#include "model/hopper/space.hpp"

#include "gemmsmith/stages/sm90/fit.hpp"
#include "model/hopper/divisions.hpp"

namespace gemmsmith::model::hopper {
namespace {

/// A band of this many tokens makes a wave about square, which needs the fewest bytes from memory.
constexpr int kBandTokens = 2048;

/// Whether as many tiles with 8 columns less would cover the problem.
bool is_loose(const Problem& problem, const Tile& tile) {
  const std::int64_t extent = tile.swapped ? problem.m : problem.n;
  return stages::ceil_div<std::int64_t>(extent, tile.columns()) * (tile.columns() - 8) >= extent;
}

bool suits(const Problem& problem, const Tile& tile) {
  if (tile.trim != 0 && is_loose(problem, tile)) return false;
  if (stages::why_not(problem, tile) != nullptr) return false;
  // Tiles of few tokens exist only for promoted sums, so those are the ones that every M can have.
  if (tile.loop().narrow_sums && problem.numerics.batch_invariant) return false;
  // Gate and up always take two slabs, and every M can have tiles with one.
  if (fixes_warpgroup_lines(problem) && !problem.gated() && tile.slabs() != 1) return false;
  // Tiles of 64 tokens come in the most widths, so they may share out the weights best however few the tokens
  // are.
  const bool is_lowest = tile.m == (tile.loop().dequantizes ? 32 : 8);
  const bool always_fits =
      is_lowest || (tile.m == 64 && (!tile.swapped || stages::tokens_transposed(problem)));
  const bool too_high = !always_fits && problem.m <= tile.m / (tile.m > 32 ? 2 : 4);
  const bool too_low = tile.m <= 64 && problem.m > (tile.m <= 32 ? 2 : 16) * std::int64_t{tile.m};
  return !too_high && !too_low;
}

int band_height(const Division& division) {
  if (division.runs_in_rows()) return 1;
  return division.tiling.tiles_m > 8 ? kBandTokens / (kTiles[division.instance].m * division.tuning.cluster_m)
                                     : Tuning{}.group;
}

}  // namespace

std::vector<std::size_t> suitable_kernels(const Problem& problem) {
  std::vector<std::size_t> instances;
  instances.reserve(kTiles.size());
  bool multiplies = false;
  for (std::size_t instance = 0; instance < kTiles.size(); ++instance) {
    const Tile& tile = kTiles[instance];
    if (instance == 0 || tile.math != kTiles[instance - 1].math)
      multiplies = stages::why_not(problem, tile.math) == nullptr;
    if (multiplies && suits(problem, tile)) instances.push_back(instance);
  }
  return instances;
}

Config complete(const Division& division, const Pipeline& pipeline) {
  Tuning tuning = division.tuning;
  tuning.stages = pipeline.stages;
  tuning.panels = pipeline.panels;
  tuning.prefetch = pipeline.prefetch;
  tuning.lead = pipeline.lead;
  tuning.group = band_height(division);
  return {division.instance, tuning};
}

[[gnu::flatten]] bool is_legal(const Problem& problem, const Device& device, const Config& config) {
  return stages::why_not(problem, config.tile(), config.tuning, static_cast<int>(device.l1_bytes)) == nullptr;
}

std::vector<Config> search_space(const Problem& problem, const Device& device) {
  const Divider divider(problem, device);
  std::vector<Config> configs;
  for (const std::size_t instance : suitable_kernels(problem)) {
    const Pipelines pipelines(problem, device, instance);
    divider.for_each(instance, [&](const Division& division) {
      pipelines.for_each(division, [&](const Pipeline& pipeline) {
        const Config config = complete(division, pipeline);
        if (is_legal(problem, device, config)) configs.push_back(config);
      });
    });
  }
  return configs;
}

}  // namespace gemmsmith::model::hopper
