#include "model/cpu/config.hpp"

#include <numeric>

#include "core/extent.hpp"
#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::cpu {
namespace {

Cut cut(std::int64_t length, std::int64_t unit, std::int64_t limit) {
  Cut result{length, unit};
  const std::int64_t units_per_part = std::max<std::int64_t>(limit / unit, 1);
  result.parts = std::max<std::int64_t>(stages::ceil_div(result.units(), units_per_part), 1);
  return result;
}

}  // namespace

Grid make_grid(const Problem& problem, const Config& config, int available_threads) {
  const int threads = threads_of(config, available_threads);
  const bool by_groups = config.path == Path::turned || uses_squares(config.path);
  Grid grid{cut(problem.m, by_groups ? 2 * kGroup : config.mr, config.mc),
            cut(problem.output_columns(), kStrip, problem.gated() ? config.nc / 2 : config.nc)};
  Cut& preferred = config.split_m ? grid.rows : grid.columns;
  Cut& other = config.split_m ? grid.columns : grid.rows;
  const auto tiles = [&] {
    return saturating_fma(saturating_fma(problem.batch, other.parts), preferred.parts);
  };
  // A ragged last wave leaves threads idle, which matters while the waves are few.
  if (!problem.empty() && tiles() < 8 * std::int64_t{threads}) {
    const std::int64_t whole_waves = threads / std::gcd<std::int64_t>(problem.batch * other.parts, threads);
    preferred.parts = std::min(stages::round_up(preferred.parts, whole_waves), preferred.units());
    other.parts = std::clamp(threads / (problem.batch * preferred.parts), other.parts, other.units());
  }
  grid.threads = static_cast<int>(std::clamp<std::int64_t>(tiles(), 1, threads));
  return grid;
}

Grid largest_tile(const Problem& problem, const Config& config) {
  const Grid grid = make_grid(problem, config, 1);
  return {{std::min(problem.m, std::max<std::int64_t>(config.mc, grid.rows.unit))}, {grid.columns.longest()}};
}

}  // namespace gemmsmith::cpu
