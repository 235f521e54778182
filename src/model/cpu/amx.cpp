#include "model/cpu/amx.hpp"

#include <cmath>

#include "gemmsmith/stages/common/portable.hpp"
#include "model/cpu/cost.hpp"

namespace gemmsmith::cpu {
namespace {

using stages::ceil_div;

// In cycles, from a Sapphire Rapids whose cores were all busy. A row of a square is a cache line.
constexpr double kSquareCycles = 40;
constexpr double kRegisterTileCycles = 250;  ///< Loading and storing its sums.
constexpr double kBlockCycles = 150;
constexpr double kTileCycles = 1000;
constexpr double kTokenLineCycles = 22;  ///< They come from other cores' caches.
constexpr double kWeightLineCycles = 7;  ///< They have been prefetched.
constexpr double kSumCycles = 1;

constexpr std::int64_t kLineBytes = 64;
constexpr std::int64_t kSumBytes = 4;

double real(std::int64_t count) { return static_cast<double>(count); }

int power_of_two_within(std::int64_t size, std::int64_t least, std::int64_t most) {
  return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::clamp(size, least, most))));
}

}  // namespace

std::vector<Config> amx_configs(const Problem& problem, const Device& device) {
  const std::int64_t element = bytes_of(problem.a.type, 1);
  // The panel of tokens and the sums each take this much.
  const std::int64_t share = usable_l2_bytes(device) / 2;
  // Weights stored [K,N] want a block that is shallow and wide.
  const int nb = problem.b.order == Order::row_major ? 256 : kAmxTile;
  const int ks = power_of_two_within(device.l1_bytes / (nb * element), 128, 1024);
  std::vector<Config> configs;
  for (const int mc : {128, 256, 512}) {
    const std::int64_t rows = std::clamp<std::int64_t>(problem.m, kGroup, mc);
    const int kc = power_of_two_within(share / (rows * element), ks, kMaxDepth);
    const int nc = power_of_two_within(share / (rows * kSumBytes), 256, 2048);
    for (const bool split_m : {false, true}) {
      for (const int cut : {1, 2}) {
        configs.push_back(
            {.path = Path::amx, .mc = mc, .nc = nc, .kc = kc, .nb = nb, .ks = ks / cut, .split_m = split_m});
      }
    }
  }
  return configs;
}

TimeParts amx_tile_cycles(const Problem& problem, const Device& device, const Config& config,
                          const Grid& grid) {
  const double halves = problem.gated() ? 2 : 1;
  const std::int64_t rows = grid.rows.longest();
  const std::int64_t columns = grid.columns.longest();
  const double steps = halves * real(ceil_div(problem.k, square_depth(problem.a.type)));
  const double depths = halves * real(ceil_div<std::int64_t>(problem.k, config.block_depth()));
  const double squares = real(ceil_div(rows, kGroup) * ceil_div(columns, kGroup));
  const double register_tiles = real(ceil_div(rows, kAmxTile) * ceil_div(columns, kAmxTile));
  const double blocks = depths * real(ceil_div<std::int64_t>(columns, config.nb));
  const double token_lines = real(rows) * steps;
  const double weight_lines = real(columns) * steps;
  const double sums = halves * real(rows * columns);
  return {.arithmetic = squares * steps * kSquareCycles + register_tiles * depths * kRegisterTileCycles,
          .memory = weight_lines * kLineBytes / memory_bytes_per_cycle(device, grid.threads),
          .prepass = kTileCycles + blocks * kBlockCycles + token_lines * kTokenLineCycles +
                     weight_lines * kWeightLineCycles,
          .output = sums * kSumCycles};
}

}  // namespace gemmsmith::cpu
