#include "model/hopper/cost.hpp"

#include <algorithm>

#include "gemmsmith/stages/fit.hpp"

namespace gemmsmith::model::hopper {
namespace {

using stages::ceil_div;

}  // namespace

std::uint32_t seats(const Device& device, int cluster_blocks) {
  if (cluster_blocks <= 2) return std::max(1, device.compute_units / cluster_blocks);
  const int grouped = device.compute_units * 10 / 11;
  return std::max(1, grouped / 16 * (16 / cluster_blocks) + grouped % 16 / cluster_blocks);
}

double predict_us(const Problem& problem, const Config& config, const Device& device) {
  const Tile& tile = config.tile();
  const Tuning& tuning = config.tuning;
  const std::uint32_t places = seats(device, tuning.cluster_blocks());
  const stages::Schedule schedule = stages::make_schedule(problem, tile, tuning, places);
  const double clocks_per_us = 0.85e3 * device.clock_ghz;

  const double matrix_clocks =
      tile.m * tile.n / 32.0 * tile.token_panels() * (tile.math == Math::fp8 ? 1.2 : 1);
  const double shared_clocks = tile.rows() / 64.0 * (64 + tile.columns()) + 0.5 * (tile.m + tile.n);
  const double fetched_lines = 1.0 * tile.m / tuning.cluster_n + 1.0 * tile.n / tuning.cluster_m;
  const double panel_clocks =
      std::max({matrix_clocks, shared_clocks, fetched_lines * stages::kPanelBytes / 36});

  const double whole_tiles =
      ceil_div(schedule.tiles() - schedule.shared_tiles, std::min(schedule.workers, places));
  const double shared_steps = schedule.sharers == 0 ? 0 : ceil_div(schedule.shared_steps(), schedule.sharers);
  const double steps =
      whole_tiles * ceil_div<std::uint32_t>(schedule.k_steps, tuning.cluster_k) + shared_steps;
  const double tile_clocks = tile.m * tile.n / 24.0;
  const double split_clocks = schedule.sharers != 0  ? 2500 + 6 * tile_clocks
                              : tuning.cluster_k > 1 ? 800 + tile_clocks
                                                     : 0;
  const double busy_us = (steps * tuning.panels * panel_clocks + whole_tiles * tile_clocks) / clocks_per_us;

  const auto bytes = [&](const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
    return static_cast<double>(rows * columns) * static_cast<double>(problem.batch) * bits_of(matrix.type) /
           8;
  };
  const double memory_us = (bytes(problem.a, problem.m, problem.k) + bytes(problem.b, problem.n, problem.k) +
                            bytes(problem.d, problem.m, problem.output_columns())) /
                           (0.93e3 * device.memory_gbps);
  return 2 + std::max(busy_us, memory_us) + 0.1 * std::min(busy_us, memory_us) + split_clocks / clocks_per_us;
}

}  // namespace gemmsmith::model::hopper
