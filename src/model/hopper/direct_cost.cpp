#include "model/hopper/direct_cost.hpp"

#include <algorithm>
#include <cmath>

#include "model/hopper/terms.hpp"

namespace gemmsmith::model::hopper {
namespace {

using stages::ceil_div;

/// The issue slots that a warp needs to dequantise one panel.
double instructions_per_panel(const Problem& problem, const DirectTile& tile, const DirectFigures& figures) {
  const bool general = needs_general_form(problem);
  if (tile.has_nibbles()) {
    // The general form costs its lanes' shuffles. With MXFP4 and f16 tokens, it also scales the products.
    const bool scales_products = general && tile.math == Math::mxfp4 && problem.a.type == DType::f16;
    const double slab =
        scales_products ? figures.general_dequantizing : figures.dequantizing * (general ? 1.25 : 1);
    // A second octet of tokens shares the dequantised weights.
    constexpr double kMultiplying = 16;
    return tile.octets() * figures.dequantizing_panel +
           tile.slabs() * (slab + (tile.octets() - 1) * kMultiplying);
  }
  if (tile.math == Math::bytes) return tile.slabs() * figures.scaled_slab;
  return tile.loop().promotes ? tile.slabs() * (general ? figures.scaled_slab : figures.fp8_slab) : 0;
}

}  // namespace

// Works in clocks. A "unit" is a multiprocessor, and a wave is as many blocks as all units hold at once.
Prediction predict(const ProblemCost& common, const DirectTile& tile) {
  const Problem& problem = common.problem;
  const DirectFigures& figures = common.figures.direct;
  const auto blocks = static_cast<double>(count_blocks(problem, tile, common.device) * problem.batch);
  const double units = common.device.compute_units;
  const double resident_blocks =
      units * (needs_general_form(problem) ? tile.general_residents : tile.residents);
  const double even_blocks = std::ceil(blocks / units);
  // Blocks go wherever the previous kernel leaves room first.
  const double unit_blocks = even_blocks + (even_blocks * units < resident_blocks ? figures.crowding : 0);
  const double waves = std::ceil(blocks / resident_blocks);
  const double last_blocks = blocks - (waves - 1) * resident_blocks;
  // The share of the next kernel's blocks that find room while this one's last are running.
  const double early = std::min(1.0, (resident_blocks - last_blocks) / std::min(blocks, resident_blocks));
  const bool fixed = problem.weights_are_fixed();
  const auto panels = static_cast<int>(ceil_div<std::int64_t>(problem.k, tile.panel_k()));
  const double tokens = static_cast<double>(problem.m) / kOctet;

  const double start = stages::block_scaled(problem) ? figures.scaled_warp_start : figures.warp_start;
  const double issue = unit_blocks * (ceil_div(panels, 4) * instructions_per_panel(problem, tile, figures) +
                                      tile.warpgroups * start);
  const double rounds = ceil_div(panels, tile.round());
  const double head_start = early * (fixed ? figures.fixed_head_start : figures.head_start);
  const double round = figures.latency + tokens * figures.token_latency;
  // A block's own bytes take time on top of the latency, and only its neighbours fill the gaps.
  const double transfer = common.weight_bytes / blocks / figures.block_intake;
  const double latency =
      std::max(0.0, waves * rounds - head_start) * round + waves * transfer + (waves - 1) * figures.next_wave;
  const double intake =
      unit_blocks * (common.weight_bytes / blocks / figures.memory_intake +
                     common.token_bytes / static_cast<double>(problem.batch) / figures.token_intake);
  const double launch = figures.launch + figures.block_launch * std::min(blocks, resident_blocks);

  const double waste = (tile.has_nibbles() ? figures.scale_bytes : figures.scattered_lines) +
                       tokens / tile.slabs() * figures.token_waste;
  const double memory = common.memory_per_byte * common.weight_bytes * (1 + waste);
  // A last wave that is thin cannot keep DRAM busy, and the longer its blocks run, the more is lost.
  const double thinness = waves > 1 ? 1 - last_blocks / resident_blocks : 0;
  const double pause = figures.pause + thinness * (figures.thin_wave + figures.thin_round * rounds);
  const double busy = overlapped(overlapped(issue, latency, intake) + launch, memory + pause);

  const double cache = overlapped(latency, intake);
  const double us = 1 / common.clocks_per_us;
  return {busy * us,
          {.arithmetic = issue * us,
           .cache = cache * us,
           .memory = memory * us,
           .launch = (busy - std::max({issue, cache, memory})) * us}};
}

}  // namespace gemmsmith::model::hopper
