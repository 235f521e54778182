#include "model/cpu/squares.hpp"

#include <cmath>

#include "gemmsmith/stages/common/portable.hpp"
#include "model/cpu/cost.hpp"

namespace gemmsmith::cpu {
namespace {

using stages::ceil_div;

// In cycles of the nominal clock, from a shared Xeon with most of its cores busy. A line is a cache line,
// which is one row of a square.
constexpr double kAmxSquareCycles = 22;
constexpr double kVnniSquareCycles = 128;    ///< It takes 256 instructions, at the rate of FMA.
constexpr double kRegisterTileCycles = 150;  ///< Loading and storing its sums.
constexpr double kBlockCycles = 100;
constexpr double kTileCycles = 1000;
constexpr double kTokenLineCycles = 8;
constexpr double kWeightLineCycles = 5;  ///< They have been prefetched.
constexpr double kTurnCycles = 4;
constexpr double kEvictionCycles = 1;  ///< Where a block and its source do not fit L1 together.
constexpr double kSumCycles = 1;

constexpr std::int64_t kLineBytes = 64;
constexpr std::int64_t kSumBytes = 4;

double real(std::int64_t count) { return static_cast<double>(count); }

int power_of_two_within(std::int64_t size, std::int64_t least, std::int64_t most) {
  return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::clamp(size, least, most))));
}

}  // namespace

std::vector<Config> square_configs(const Problem& problem, const Device& device, Path path) {
  const std::int64_t element = bytes_of(problem.a.type, 1);
  // The panel of tokens and the sums each take this much.
  const std::int64_t share = usable_l2_bytes(device) / 2;
  // Weights across K want a wider block: [K,N] for longer runs, and packed ones for more runs at once where
  // memory is the limit.
  const bool wide =
      !lies_along_k(problem.b) && (problem.b.order == Order::row_major || problem.m <= kSquaresTile);
  const int nb = wide ? kStrip : kSquaresTile;
  // Only AMX outruns L2.
  const int ks = path == Path::amx ? power_of_two_within(device.l1_bytes / (nb * element), 128, 1024) : 1024;
  std::vector<Config> configs;
  for (const int mc : {128, 256, 512}) {
    const std::int64_t rows = std::clamp<std::int64_t>(problem.m, kGroup, mc);
    const int kc = power_of_two_within(share / (rows * element), ks, kMaxDepth);
    // Narrow tiles let a fast core take over from a slow one, but each copies the tokens anew.
    const int nc = power_of_two_within(std::min(share / (rows * kSumBytes), 16 * rows), 256, 2048);
    for (const bool split_m : {false, true}) {
      for (const int cut : {1, 2}) {
        configs.push_back(
            {.path = path, .mc = mc, .nc = nc, .kc = kc, .nb = nb, .ks = ks / cut, .split_m = split_m});
      }
    }
  }
  return configs;
}

TimeParts square_tile_cycles(const Problem& problem, const Device& device, const Config& config,
                             const Grid& grid) {
  const double halves = problem.gated() ? 2 : 1;
  const std::int64_t rows = grid.rows.longest();
  const std::int64_t columns = grid.columns.longest();
  const double steps = halves * real(ceil_div(problem.k, square_depth(problem.a.type)));
  const double depths = halves * real(ceil_div<std::int64_t>(problem.k, config.block_depth()));
  const double squares = real(ceil_div(rows, kGroup) * ceil_div(columns, kGroup));
  const double register_tiles = real(ceil_div(rows, kSquaresTile) * ceil_div(columns, kSquaresTile));
  const double blocks = depths * real(ceil_div<std::int64_t>(columns, config.nb));
  const double token_lines = real(rows) * steps;
  const double weight_lines = real(columns) * steps;
  const double sums = halves * real(rows * columns);
  const bool turns_tokens = (problem.a.order == Order::row_major) == lies_along_k(problem.b);
  const bool evicts = config.path == Path::amx &&
                      2 * config.nb * bytes_of(problem.b.type, config.block_depth()) > device.l1_bytes;
  const double square_cycles = config.path == Path::amx ? kAmxSquareCycles : kVnniSquareCycles;
  return {.arithmetic = squares * steps * square_cycles + register_tiles * depths * kRegisterTileCycles,
          .memory = weight_lines * kLineBytes / memory_bytes_per_cycle(device, grid.threads),
          .prepass = kTileCycles + blocks * kBlockCycles +
                     token_lines * (kTokenLineCycles + (turns_tokens ? kTurnCycles : 0)) +
                     weight_lines * (kWeightLineCycles + (evicts ? kEvictionCycles : 0)),
          .output = sums * kSumCycles};
}

}  // namespace gemmsmith::cpu
