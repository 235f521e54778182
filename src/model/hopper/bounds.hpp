// Times that no configuration of the search space is predicted to beat. A new term of the model leaves them
// true; a new way to save time must be granted here too.
#pragma once

#include <algorithm>
#include <limits>

#include "gemmsmith/stages/sm90/fit.hpp"
#include "model/hopper/pipeline.hpp"
#include "model/hopper/terms.hpp"

namespace gemmsmith::model::hopper {

/// With the work shared out perfectly, and each term with the cluster that suits it best.
[[gnu::flatten]] inline double least_clocks(const KernelCost& kernel) {
  const stages::Schedule blocks = stages::tile_problem(kernel.problem, kernel.tile, {});
  const double tiles = 1.0 * blocks.tiles_m * blocks.tiles_n * blocks.batches;
  const double rounds = tiles / kernel.device.compute_units;
  double power = std::numeric_limits<double>::infinity();
  double intake = power;
  double cache = power;
#pragma GCC unroll 8
  for (const auto& [along_m, along_n] : kClusters) {
    if (blocks.tiles_m < along_m || (along_m * along_n > 2 && rounds > 1)) continue;
    const Tuning tuning{.cluster_m = static_cast<int>(along_m), .cluster_n = static_cast<int>(along_n)};
    const std::uint32_t tiles_m = stages::ceil_div(blocks.tiles_m, along_m);
    const Fetches fetches(kernel, tuning, tiles_m, false);
    power = std::min(power, fetches.power());
    intake = std::min(intake, fetches.intake());
    cache = std::min(cache, fetches.cache(0));
    if (tiles_m > 1 && rounds <= 2) cache = std::min(cache, Fetches(kernel, tuning, tiles_m, true).cache(0));
  }
  const double all_panels = tiles * blocks.k_steps;
  const double panels = rounds * blocks.k_steps;
  // A whole pipeline starts early only on half of the units, which then have twice the work.
  const double head_start = kernel.fits_twice || rounds <= 0.5 ? kernel.early_head_start / 2 : 0;
  const double late_panels =
      std::max(0.0, panels - kernel.deepest_pipeline * std::max(head_start, kernel.figures.late_head_start));
  const double on_chip =
      overlapped(panels * kernel.unit, all_panels * power, late_panels * intake, all_panels * cache);
  // Two blocks on a unit store side by side, and Stream-K stores two waves as one.
  const double waves = std::max(rounds / 2, kernel.fits_twice ? 0 : rounds - 1);
  const double output =
      std::max(1.0, waves) * kernel.output_start + waves * (kernel.output_stores - kernel.hidden_stores);
  const double memory = kernel.memory_per_byte * (kernel.weight_bytes + kernel.spilled_bytes);
  return overlapped(on_chip + kernel.figures.overlapped_launch + output, memory + kernel.early_pause) +
         kernel.figures.last_step * kernel.consumer_chain;
}

/// The largest terms of the prediction, for all pipelines of a division.
class DivisionBound {
 public:
  DivisionBound(const KernelCost& kernel, const Division& division) : kernel_(kernel), division_(division) {}

  /// What adds to the kernel's `least_clocks`.
  [[nodiscard]] double overhead() const { return overhead_; }

  [[nodiscard]] bool may_take_at_most(const Pipeline& pipeline, double clocks) const {
    const int pipeline_panels = pipeline.stages * pipeline.panels;
    const Placement placement = place(kernel_, schedule_.workers, division_.active_clusters, pipeline_panels);
    const double pause = mix(figures_.memory_pause, kernel_.early_pause, placement.early * placement.early);
    const double memory = memory_time(kernel_, tuning_, pipeline.panels, 0) + pause;
    const double left = clocks - overhead_ - figures_.last_step * pipeline.panels * kernel_.consumer_chain;
    if (memory > left) return false;
    const double late_panels = std::max(0.0, panels_ - placement.head_start);
    const double on_chip =
        overlapped(placement.unit_blocks * panels_ * kernel_.unit, panels_ * kernel_.consumer_chain,
                   all_panels_ * fetches_.power(), placement.unit_blocks * late_panels * fetches_.intake(),
                   all_panels_ * fetches_.cache(all_out_of_step_ ? 1 : 0));
    const double chip = on_chip + placement.launch + output_time(kernel_, tuning_, schedule_, waves_);
    return eighth_power(chip) + eighth_power(memory) <= eighth_power(left);
  }

 private:
  const KernelCost& kernel_;
  const Division& division_;
  const Figures& figures_ = kernel_.figures;
  const Tuning& tuning_ = division_.tuning;
  // The longest steps leave the fewest workers, and the shortest pad K the least.
  stages::Schedule schedule_ = stages::with_workers(in_steps(division_.tiling, Pipelines::kLongestStep),
                                                    tuning_, division_.active_clusters);
  double k_panels_ = division_.tiling.k_steps;
  double waves_ = stages::ceil_div(schedule_.tiles() - schedule_.shared_tiles, schedule_.workers);
  double panels_ = k_panels_ * (tuning_.split_k > 1    ? 1.0 / tuning_.split_k
                                : tuning_.stream_k > 0 ? 1.0 * schedule_.tiles() / division_.active_clusters
                                                       : waves_ / tuning_.cluster_k);
  double all_panels_ = k_panels_ * schedule_.tiles() * tuning_.sharing_blocks();
  bool all_out_of_step_ = tuning_.stream_k > 0 && schedule_.shared_tiles == schedule_.tiles();
  Fetches fetches_{kernel_, tuning_, schedule_.tiles_m, division_.runs_in_rows()};
  double overhead_ =
      figures_.cluster_launch * (tuning_.cluster_blocks() - 1) + merging(kernel_, tuning_, schedule_, 1);
};

}  // namespace gemmsmith::model::hopper
