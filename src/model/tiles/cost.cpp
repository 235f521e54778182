#include "model/tiles/cost.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

namespace gemmsmith::model {
namespace {

constexpr double kStepBytes = 128;
constexpr int kMostSums = 128 * 256;  ///< That a block's registers hold.
constexpr double kMostResidentBlocks = 4;
constexpr double kStages = 2;

double width_of(DType type) { return bits_of(type) / 8.0; }

double peak_tflops(const Problem& problem, const Device& device) {
  switch (std::max(bits_of(problem.a.type), bits_of(problem.b.type))) {
    case 64: return device.tflops_f64;
    case 32: return device.tflops_f32;
    case 16: return device.tflops_16bit;
    default: return device.tflops_8bit;
  }
}

template <typename Visit>
void for_each_tiling(const Problem& problem, const Visit& visit) {
  for (const int m : {16, 32, 64, 128, 256}) {
    for (const int n : {64, 128, 256}) {
      for (const int split : {1, 2, 4, 8}) {
        if (m * n <= kMostSums && (split == 1 || !problem.numerics.batch_invariant))
          visit(Tiling{m, n, split});
      }
    }
  }
}

}  // namespace

Estimate estimate_tiles(const Problem& problem, const Device& device, const TileFigures& figures,
                        const Tiling& tiling) {
  if (problem.grouped()) {
    const auto [first, second] = even_products(problem);
    Estimate total = estimate_passes(problem, device);
    total += estimate_tiles(first, device, figures, tiling);
    return second ? total += estimate_tiles(*second, device, figures, tiling) : total;
  }
  const auto m = static_cast<double>(problem.m);
  const auto n = static_cast<double>(problem.n);
  const auto k = static_cast<double>(problem.k);
  const auto batch = static_cast<double>(problem.batch);
  const double a_width = width_of(problem.a.type);
  const double b_width = width_of(problem.b.type);
  const double units = device.compute_units;
  const double clocks_per_us = 1e3 * device.clock_ghz;
  const double memory_bytes_per_us = 1e3 * device.memory_gbps * figures.memory_share;

  // The busiest compute unit works through its blocks, a few at a time.
  const double tiles_m = std::ceil(m / tiling.m);
  const double tiles_n = std::ceil(n / tiling.n);
  const double share = batch * tiles_m * tiles_n * tiling.split / units;
  const double blocks = std::ceil(share);
  const double step_k = kStepBytes / std::max(a_width, b_width);
  const double steps =
      std::ceil(std::ceil(k / step_k) * (tiling.stream_k ? share / blocks : 1) / tiling.split);
  const double depth = blocks * steps * step_k;
  const double resident = std::clamp(
      std::floor(static_cast<double>(device.l1_bytes) / (kStages * kStepBytes * (tiling.m + tiling.n))), 1.0,
      kMostResidentBlocks);
  // Rows of padding cost arithmetic, but are neither loaded nor stored.
  const double rows = std::min<double>(tiling.m, m);

  // The tiles that a chiplet runs at once share its L2. They form as square a patch as the problem allows.
  // Dealt to the chiplets in turn, they lie scattered and share less.
  const double scatter = tiling.by_chiplet ? 1 : device.chiplets;
  const double patch = std::max(1.0, std::min(tiles_m * tiles_n, units) / device.chiplets / scatter);
  const double patch_m = std::min(tiles_m, std::max(std::sqrt(patch * tiling.n / tiling.m), patch / tiles_n));
  const double patch_bytes =
      k * (std::min(patch_m * tiling.m, m) * a_width + patch / patch_m * tiling.n * b_width);
  const double result_bytes = m * static_cast<double>(problem.output_columns()) * width_of(problem.d.type);

  const double load_us =
      depth * (rows * a_width + tiling.n * b_width) / (figures.load_bytes_per_clock * clocks_per_us);
  const double wait_us = std::ceil(blocks / resident) * steps * figures.step_us;
  const double store_us =
      blocks * rows * tiling.n * width_of(problem.d.type) / (figures.store_bytes_per_clock * clocks_per_us);
  const double partial_bytes = sizeof(float) * (tiling.stream_k ? 2 * resident * units * tiling.m * tiling.n
                                                                : tiling.split * batch * m * n);
  const TimeParts parts{
      .arithmetic = 2 * depth * tiling.m * tiling.n * units /
                    (1e6 * peak_tflops(problem, device) * figures.matrix_share),
      .cache = std::sqrt(load_us * load_us + wait_us * wait_us),
      .memory = batch * (tiles_m * tiles_n / patch * patch_bytes + result_bytes) / memory_bytes_per_us,
      .launch = figures.launch_us,
      .split =
          tiling.split > 1 || tiling.stream_k ? figures.split_us + partial_bytes / memory_bytes_per_us : 0,
      .output = store_us};
  // Overlap is imperfect: two parts of equal length take 1.4 times as long as one.
  return {parts, parts.launch + parts.split + parts.output +
                     std::hypot(parts.arithmetic, parts.cache, parts.memory)};
}

std::vector<Candidate> tile_candidates(const Problem& problem, const Device& device,
                                       const TileFigures& figures) {
  std::vector<Candidate> all;
  for_each_tiling(problem, [&](const Tiling& tiling) {
    Solution solution{"predicted", "tile_" + std::to_string(tiling.m) + 'x' + std::to_string(tiling.n)};
    if (tiling.split > 1) solution.knobs.push_back({"splitk", tiling.split});
    const auto [parts, us] = estimate_tiles(problem, device, figures, tiling);
    all.push_back({.solution = std::move(solution), .predicted_us = us, .parts = parts});
  });
  std::ranges::stable_sort(all, {}, &Candidate::predicted_us);
  return all;
}

double least_tile_us(const Problem& problem, const Device& device, const TileFigures& figures) {
  double least = std::numeric_limits<double>::infinity();
  for_each_tiling(problem, [&](const Tiling& tiling) {
    least = std::min(least, estimate_tiles(problem, device, figures, tiling).us);
  });
  return least;
}

}  // namespace gemmsmith::model
