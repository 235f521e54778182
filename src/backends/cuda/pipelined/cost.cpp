#include "backends/cuda/pipelined/cost.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/prepass/staging.hpp"

namespace gemmsmith::cuda::pipelined {
namespace {

using stages::ceil_div;

/// The clocks that a warp needs for one panel. On Hopper its products, its reads of shared memory and its
/// dequantising add up instead of overlapping.
double panel_clocks(const Tile& tile, const Device& device) {
  constexpr double kLeastProductClocks = 6.2;
  constexpr double kReadClocks = 7.6;
  constexpr double kDequantizingClocks = 456;
  constexpr double kWideningClocks = 12;  // It is that of a pair of E4M3 without the instruction.
  const int slices = tile.loop().token_panels * stages::kPanelBytes / 32;
  const double peak_clocks = 4 * 4096e-3 * device.compute_units * device.clock_ghz / device.tflops_16bit;
  const double products = slices * tile.slabs() * tile.octets() * std::max(peak_clocks, kLeastProductClocks);
  const double reads = slices * (tile.octets() / 2.0 + (tile.is_plain() ? tile.slabs() : 0)) * kReadClocks;
  if (tile.loop().promotes && architecture_of(device) < 89)
    return 2 * products + reads + (32 * tile.slabs() + 16 * tile.octets()) * kWideningClocks;
  return products + reads +
         (tile.loop().dequantizes ? kDequantizingClocks * tile.loop().dequantizing_work : 0);
}

double step_us(const Tile& tile, const Device& device) {
  constexpr double kBarrierUs = 0.12;
  constexpr double kLatencyUs = 1.04;
  const double issue_us = tile.threads() / 128.0 * panel_clocks(tile, device) / (1e3 * device.clock_ghz);
  return std::max(issue_us + kBarrierUs, kLatencyUs / (tile.stages() - 1));
}

double memory_us(const Problem& product, const Device& device) {
  constexpr double kBytesPerUsAtOneGbps = 785;
  const auto bytes = [](DType type, std::int64_t lines, std::int64_t length) {
    return static_cast<double>(lines) * static_cast<double>(bytes_of(type, length));
  };
  return static_cast<double>(product.batch) *
         (bytes(product.a.type, product.m, product.k) + bytes(product.b.type, product.n, product.k) +
          bytes(product.d.type, product.m, product.output_columns())) /
         (kBytesPerUsAtOneGbps * device.memory_gbps);
}

}  // namespace

model::Estimate estimate_passes(const Problem& problem, const Problem& staged, const Device& device) {
  constexpr double kLaunchUs = 2;
  // All weights but FP4 are widened element by element.
  const bool is_slow = staged.b.type != problem.b.type && problem.b.type != DType::e2m1;
  const double bytes = restaging_traffic(problem, staged);
  const double us = bytes == 0 ? 0 : kLaunchUs + bytes / ((is_slow ? 380 : 700) * device.memory_gbps);
  return model::estimate_passes(problem, device) += {{.prepass = us}, us};
}

model::Estimate estimate(const Problem& product, const Tile& tile, const stages::Schedule& schedule,
                         const Device& device) {
  constexpr double kLaunchUs = 1.3;
  constexpr double kSerialLaunchUs = 3.3;
  constexpr double kWorkUs = 2.3;  // It is spent on filling the stages, and in the epilogue.
  constexpr double kArrivalUs = 0.46;
  constexpr double kSavingUsPerSum = 1.4e-4;
  constexpr double kAddingUsPerSum = 5.2e-5;
  constexpr double kStaggeredSteps = 1.07;  // Blocks at different depths share less in L2.

  // These describe the busiest multiprocessor.
  double works = ceil_div<std::uint32_t>(schedule.tiles() - schedule.shared_tiles, device.compute_units);
  double steps = works * schedule.k_steps;
  double split_us = 0;
  if (schedule.sharers != 0) {
    const int staggered = schedule.sharers % schedule.shared_tiles != 0 ? 1 : 0;
    const double sums = static_cast<double>(std::min<std::int64_t>(product.m, tile.m)) * tile.n;
    works += ceil_div(schedule.shared_tiles, schedule.sharers) + staggered;
    steps += ceil_div(schedule.shared_steps(), schedule.sharers) *
             (staggered != 0 && schedule.tiles_m > 1 ? kStaggeredSteps : 1);
    split_us = (1 + staggered) * (kArrivalUs + sums * kSavingUsPerSum) +
               (ceil_div(schedule.sharers, schedule.shared_tiles) + staggered) * sums * kAddingUsPerSum;
  }
  const TimeParts parts{.arithmetic = steps * step_us(tile, device) + works * kWorkUs,
                        .memory = memory_us(product, device),
                        .launch = overlaps_launches(device) ? kLaunchUs : kSerialLaunchUs,
                        .split = split_us};
  const double overlapped = std::pow(std::pow(parts.arithmetic, 8) + std::pow(parts.memory, 8), 0.125);
  return {parts, parts.launch + overlapped + parts.split};
}

}  // namespace gemmsmith::cuda::pipelined
