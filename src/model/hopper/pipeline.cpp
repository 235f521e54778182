#include "model/hopper/pipeline.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "gemmsmith/stages/sm90/fit.hpp"

namespace gemmsmith::model::hopper {
namespace {

/// That are drawn into L2 for each block while the previous kernel ends. More would delay that kernel.
constexpr int kPrefetchBytes = 28 * 1024;
/// About the time that the next kernel takes to start.
constexpr int kLeadPanels = 8;

constexpr Pipeline deepest_pipeline(const Tile& tile, bool block_scaled, int budget, int most_panels) {
  Tuning tuning;
  // Longer runs of each line suit DRAM, and fewer steps suit the loaders.
  while (tuning.panels < most_panels && 10 * tuning.panels * tile.panel_bytes() <= budget) tuning.panels *= 2;
  const auto fits = [&] {
    return std::cmp_less_equal(stages::shared_layout(tile, tuning, block_scaled, budget).bytes, budget);
  };
  tuning.stages = std::min(stages::kMaxStages, budget / (tile.panel_bytes() * tuning.panels));
  while (tuning.stages >= 3 && !fits()) --tuning.stages;
  if (tuning.stages < 3) return {};
  // With few tokens MXFP4 has stages to spare, and a layer measures 2 to 4% faster with one fewer.
  if (tile.loop().dequantizes && tile.m <= 32 && tuning.stages > 5) --tuning.stages;

  const int step_bytes = tuning.panels * tile.n * tile.weight_line_bytes();
  // Dequantising MXFP4 needs every issue slot, so an early neighbour costs more than it brings.
  const bool dequantizes = tile.loop().dequantizes;
  return {.stages = tuning.stages,
          .panels = tuning.panels,
          .prefetch = dequantizes ? 0 : std::max(1, (kPrefetchBytes + step_bytes / 2) / step_bytes),
          .lead = stages::ceil_div(dequantizes ? kLeadPanels / 2 : kLeadPanels, tuning.panels)};
}

constexpr Pipelines::Table work_out(const Tile& tile, bool block_scaled, int shared_bytes) {
  Pipelines::Table table{};
  for (std::size_t length = 0; length < table.size(); ++length) {
    for (int blocks = 1; blocks <= tile.blocks_per_sm(); ++blocks) {
      const int budget = (shared_bytes - (blocks - 1) * 1024) / blocks;
      table[length][blocks - 1] = deepest_pipeline(tile, block_scaled, budget, 1 << length);
    }
  }
  return table;
}

// The compiler works out the pipelines for the shared memory that real cards have.
constexpr int kHopperSharedBytes = 227 * 1024;
/// Clang limits the steps in one constant, so each tile has its own.
template <std::size_t Instance>
constexpr std::array kPipelinesOf = {work_out(kTiles[Instance], false, kHopperSharedBytes),
                                     work_out(kTiles[Instance], true, kHopperSharedBytes)};
constexpr auto kHopperPipelines = []<std::size_t... Instance>(std::index_sequence<Instance...>) {
  return std::array{kPipelinesOf<Instance>...};
}(std::make_index_sequence<kTiles.size()>{});

}  // namespace

Pipelines::Pipelines(const Problem& problem, const Device& device, std::size_t instance)
    : table_(device.l1_bytes == kHopperSharedBytes
                 ? kHopperPipelines[instance][stages::block_scaled(problem) ? 1 : 0]
                 : work_out(kTiles[instance], stages::block_scaled(problem),
                            static_cast<int>(device.l1_bytes))) {}

}  // namespace gemmsmith::model::hopper
