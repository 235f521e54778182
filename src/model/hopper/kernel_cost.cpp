#include "model/hopper/kernel_cost.hpp"

#include <algorithm>

#include "gemmsmith/stages/sm90/fit.hpp"

namespace gemmsmith::model::hopper {
namespace {

using stages::kPanelBytes;

constexpr auto kHeldShares = of_each_tile(
    [](const Tile& tile) { return 1.0 * tile.held_windows() / (tile.slabs() * tile.windows_per_slab()); });

/// A panel is 128 bytes deep, and the matrix unit takes 32 pairs of lines a clock.
double products_per_panel(const Tile& tile) { return tile.m * tile.n * tile.token_panels() / 32.0; }

double beside_matrix_per_panel(const Tile& tile, const Figures& figures) {
  const double dequantizing = tile.n * figures.dequantizing * tile.loop().dequantizing_work;
  const double adding = tile.m * tile.n / 128.0 * figures.addition;
  if (tile.math == Math::w4a8) return dequantizing + adding;
  if (tile.loop().dequantizes) return dequantizing;
  return tile.loop().promotes ? adding : 0;
}

/// Each run of 64 rows reads all the columns.
double shared_memory_per_panel(const Problem& problem, const Tile& tile, const Figures& figures,
                               double tokens) {
  const double lines =
      tile.rows() / 64.0 *
      (tile.loop().dequantizes ? 32 + tile.token_panels() * tile.columns() : 64 + tile.columns());
  const bool gathers = stages::block_scaled(problem) && !stages::takes_scale_boxes(problem, tile);
  return lines * kPanelBytes / figures.shared_bytes + (gathers ? tokens * figures.gathered_scale : 0);
}

double consumer_chain_per_panel(const Tile& tile, const Figures& figures, double beside_matrix) {
  const double matrix = products_per_panel(tile) / tile.warpgroups;
  const double beside = beside_matrix / tile.warpgroups;
  if (tile.loop().dequantizes) return beside + figures.dequantizing_latency;
  if (tile.loop().promotes)
    return std::max(matrix + beside + tile.slabs() * figures.drain, figures.least_panel);
  return figures.least_panel;
}

double relative_power(const Problem& problem, const Tile& tile, const Figures& figures) {
  // Bytes are read from shared memory pair by pair.
  constexpr double kBytesPower = 1.1;
  if (tile.loop().dequantizes)
    return figures.dequantizing_power * (tile.math == Math::bytes ? kBytesPower : 1);
  return stages::block_scaled(problem) ? figures.scaled_power : 1;
}

double bytes(const Problem& problem, const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  return static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(problem.batch) *
         bits_of(matrix.type) / 8;
}

}  // namespace

ProblemCost::ProblemCost(const Problem& its_problem, const Device& its_device, const Figures& its_figures)
    : problem(its_problem), device(its_device), figures(its_figures) {
  clocks_per_us = figures.clock_share * device.clock_ghz * 1e3;
  power_per_clock = 4096 * clocks_per_us / (figures.power_share * device.tflops_16bit * 1e6);
  power_per_byte = figures.fetch_power / kPanelBytes * power_per_clock;
  cache_per_byte = 1 / (figures.cache_bytes * device.compute_units);
  memory_per_byte = clocks_per_us / (figures.memory_share * device.memory_gbps * 1e3);

  weight_bytes = bytes(problem, problem.b, problem.n, problem.k);
  token_bytes = bytes(problem, problem.a, problem.m, problem.k);
  // Each half of L2 keeps its own copy of what its units read.
  cache_room = static_cast<double>(device.l2_bytes) / 2;
  const double output_bytes = bytes(problem, problem.d, problem.m, problem.output_columns());
  spilled_bytes = std::max(0.0, token_bytes + output_bytes - cache_room);
  output_element_bytes = bits_of(problem.d.type) / 8.0;
  aligned_output = stages::has_aligned_rows(problem);

  early_pause = problem.weights_are_fixed() ? figures.fixed_weights_pause : figures.overlapped_pause;
  early_head_start = problem.weights_are_fixed() ? figures.fixed_head_start : figures.head_start;
}

[[gnu::flatten]] KernelCost::KernelCost(const ProblemCost& common, std::size_t its_instance)
    : ProblemCost(common), instance(its_instance), tile(kTiles[instance]) {
  const auto shared_bytes = static_cast<int>(device.l1_bytes);
  fits_twice = kBlocksPerSm[instance] == 2;
  deepest_pipeline = shared_bytes / tile.panel_bytes();
  half_pipeline = fits_twice ? (shared_bytes - 1) / (2 * tile.panel_bytes()) : 0;

  const auto tokens = static_cast<double>(std::min<std::int64_t>(tile.m, problem.m));
  token_fetch = tokens * tile.token_panels() * kPanelBytes;
  weight_fetch = tile.n * tile.weight_line_bytes();
  matrix = products_per_panel(tile);
  beside_matrix = beside_matrix_per_panel(tile, figures);
  shared_memory = shared_memory_per_panel(problem, tile, figures, tokens);
  unit = overlapped(matrix, beside_matrix, shared_memory);
  consumer_chain = consumer_chain_per_panel(tile, figures, beside_matrix);
  matrix_power = products_per_panel(tile) * relative_power(problem, tile, figures) * power_per_clock;

  const double output_per_byte = !aligned_output ? figures.unaligned_output_byte
                                 : tile.swapped  ? figures.swapped_output_byte
                                                 : figures.output_byte;
  output_start = tile.stages_output() ? figures.output : figures.direct_output;
  output_start += figures.output_window * tile.slabs() * stages::ceil_div(tile.columns(), tile.window());
  output_stores = tokens * tile.n * output_element_bytes * output_per_byte;
  const bool holds = aligned_output && !problem.gated();
  hidden_stores = holds ? figures.hidden_output * output_stores * kHeldShares[instance] : 0;
}

}  // namespace gemmsmith::model::hopper
