#include "backends/cuda/common/division.hpp"

#include <algorithm>

#include "backends/experts/row_tiles.hpp"
#include "core/extent.hpp"

namespace gemmsmith::cuda {
namespace {

using stages::ceil_div;

/// Tiles of M in a band: with it, the tiles of a wave form about a square.
constexpr std::uint32_t kBand = 8;
constexpr std::uint32_t kCounters = stages::kCounterBytes / sizeof(std::uint32_t);

}  // namespace

std::optional<stages::Schedule> divide(const Problem& problem, const TileShape& tile,
                                       const Division& division, const Device& device) {
  const auto tiles_m = ceil_div<std::int64_t>(problem.m, tile.m);
  const auto tiles_n = ceil_div<std::int64_t>(problem.n, tile.n);
  const auto steps = ceil_div<std::int64_t>(problem.k, tile.k);
  if (problem.grouped()) {
    if (division.split_k != 1 || division.stream_k) return std::nullopt;
    return experts::grouped_schedule(problem, tile.m, tiles_n, steps, kBand);
  }
  // An empty problem is never launched, but still binds.
  const std::int64_t tiles =
      std::max<std::int64_t>(saturating_fma(saturating_fma(tiles_m, tiles_n), problem.batch), 1);
  if (division.split_k < 1 || std::max(saturating_fma(tiles, division.split_k), steps) > INT32_MAX)
    return std::nullopt;

  stages::Schedule schedule{.tiles_m = static_cast<std::uint32_t>(problem.empty() ? 1 : tiles_m),
                            .tiles_n = static_cast<std::uint32_t>(problem.empty() ? 1 : tiles_n),
                            .batches = static_cast<std::uint32_t>(problem.empty() ? 1 : problem.batch),
                            .k_steps = static_cast<std::uint32_t>(steps),
                            .workers = static_cast<std::uint32_t>(tiles * division.split_k)};
  schedule.group = std::min(kBand, schedule.tiles_m);
  if (division.stream_k || division.split_k > 1) {
    if (problem.numerics.batch_invariant || steps == 0 || (division.stream_k && division.split_k > 1))
      return std::nullopt;
    const std::uint32_t wave = device.compute_units * tile.resident;
    schedule.shared_tiles = schedule.tiles();
    if (division.stream_k) {
      // The last wave is shared, and with it the one before, so that no share is much shorter than a tile.
      schedule.workers = static_cast<std::uint32_t>(std::min<std::int64_t>(wave, tiles * steps));
      schedule.shared_tiles =
          std::min(schedule.tiles(), schedule.workers + schedule.tiles() % schedule.workers);
    }
    schedule.sharers = schedule.workers;
    if (!division.stream_k && tile.splits_last_wave && schedule.tiles() > wave) {
      schedule.shared_tiles = (schedule.tiles() - 1) % wave + 1;
      schedule.sharers = schedule.shared_tiles * division.split_k;
      schedule.workers = std::max(wave, schedule.sharers);
    }
  }
  if (!schedule.valid() || schedule.shared_tiles > kCounters / tile.counters) return std::nullopt;
  return schedule;
}

}  // namespace gemmsmith::cuda
