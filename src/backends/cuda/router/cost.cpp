// The figures are in clocks, and were fitted to sweeps of routers on an H100.
#include "backends/cuda/router/cost.hpp"

#include <algorithm>
#include <cmath>

namespace gemmsmith::cuda::router {
namespace {

constexpr double kLaunch = 2110;
constexpr double kBlockLaunch = 0.86;
constexpr double kClusterStep = 4;  ///< For each doubling of a cluster.
constexpr double kLateStart = 170;  ///< Where the previous kernel leaves no room.
constexpr double kLatency = 800;    ///< Of a warp's loads in flight.
constexpr double kNextWave = 2010;
constexpr double kIntakeBytes = 57.6;  ///< What a multiprocessor takes from L2 in a clock.
constexpr double kMemoryWaste = 1.35;

/// A warp's instructions beside its multiply-adds, and the clocks that each instruction takes.
constexpr double kPerLine = 6.3;
constexpr double kPerSum = 9.7;
constexpr double kPerWarp = 40;
constexpr double kIssue = 1.34;
constexpr double kSchedulers = 4;

/// Clusters of more than two blocks cannot use every multiprocessor.
constexpr double kShareForLargeClusters = 120.0 / 132;

/// A burst of prefetches stalls the kernel before, and the first loads of this one. So they are spread over
/// this share of the time that DRAM needs for them.
constexpr double kPrefetchShare = 0.6;

double memory_bytes_a_clock(const Device& device) { return device.memory_gbps / device.clock_ghz; }

double root_of_squares(double a, double b) { return std::sqrt(a * a + b * b); }

}  // namespace

// A "unit" is a multiprocessor.
Candidate predict(const Problem& problem, const Config& config, const Device& device) {
  const Tile& tile = config.tile();
  const double units = std::round(device.compute_units * (config.cluster_k > 2 ? kShareForLargeClusters : 1));
  const auto blocks = static_cast<double>(config.blocks(problem));
  const double unit_blocks = std::ceil(blocks / units);
  const double room = units * config.residents();
  const double waves = std::ceil(unit_blocks / config.residents());
  const auto block_k = static_cast<double>(config.block_k(problem));
  const double steps = std::ceil(block_k / tile.step_k() / config.warps_k);
  const auto bytes_at_each_k = [&](std::int64_t tokens, std::int64_t lines) {
    return static_cast<double>(bytes_of(problem.a.type, tokens) + bytes_of(problem.b.type, lines));
  };

  const double instructions =
      steps * (tile.sums() * tile.width + kPerLine * (tile.m + tile.n)) + kPerSum * tile.sums() + kPerWarp;
  const double issue = kIssue * instructions * unit_blocks * config.warps() / kSchedulers;
  const double latency =
      waves * std::ceil(steps / tile.depth(problem.a.type)) * kLatency + (waves - 1) * kNextWave;
  const double intake =
      unit_blocks * block_k * bytes_at_each_k(std::min(problem.m, config.block_m()), tile.n) / kIntakeBytes;
  const double cache = root_of_squares(latency, intake);
  const double work = root_of_squares(issue, cache) + kLateStart * std::clamp(2 - room / blocks, 0.0, 1.0);
  const double memory = kMemoryWaste * static_cast<double>(problem.k) *
                        bytes_at_each_k(problem.m, problem.n) / memory_bytes_a_clock(device);
  const double split = kClusterStep * std::log2(config.cluster_k);
  const double total = kLaunch + kBlockLaunch * std::min(blocks, room) + split +
                       std::sqrt(root_of_squares(work * work, memory * memory));

  const double us = 1e-3 / device.clock_ghz;
  return {.predicted_us = total * us,
          .parts = {.arithmetic = issue * us,
                    .cache = cache * us,
                    .memory = memory * us,
                    .launch = (total - split - std::max({issue, cache, memory})) * us,
                    .split = split * us}};
}

std::uint32_t prefetch_pace(const Problem& problem, const Config& config, const Device& device) {
  const std::int64_t prefetching = std::min<std::int64_t>(
      config.blocks_n(problem) * config.cluster_k, std::int64_t{device.compute_units} * config.residents());
  return static_cast<std::uint32_t>(kPrefetchShare * static_cast<double>(prefetching * kPrefetchBytes) /
                                    memory_bytes_a_clock(device));
}

}  // namespace gemmsmith::cuda::router
