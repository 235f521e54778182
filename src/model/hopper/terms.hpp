// The terms that a prediction and its bounds have in common, in clocks.
#pragma once

#include <algorithm>
#include <cstdint>

#include "gemmsmith/stages/sm90/fit.hpp"
#include "model/hopper/config.hpp"
#include "model/hopper/kernel_cost.hpp"

namespace gemmsmith::model::hopper {

inline stages::Schedule in_steps(stages::Schedule tiling, int panels) {
  tiling.k_steps = stages::ceil_div<std::uint32_t>(tiling.k_steps, panels);
  return tiling;
}

constexpr double mix(double from, double to, double share) { return from + share * (to - from); }

/// What one block asks L2 for in one panel, and the times that this takes.
class Fetches {
 public:
  Fetches(const KernelCost& kernel, const Tuning& tuning, std::uint32_t tiles_m, bool in_rows)
      : kernel_(kernel), tuning_(tuning), tiles_m_(tiles_m), in_rows_(in_rows) {}

  [[nodiscard]] double bytes() const { return tokens_ + weights_; }

  /// Of the whole card, with the products.
  [[nodiscard]] double power() const { return kernel_.matrix_power + kernel_.power_per_byte * bytes(); }

  /// One unit can take in only so much, and less of what comes all the way from DRAM.
  [[nodiscard]] double intake() const {
    return weights_ / (tiles_m_ * figures_.memory_intake) + bytes() / figures_.cache_intake;
  }

  [[nodiscard]] double cache(double out_of_step) const {
    const double merged = in_rows_ ? merged_in_rows() : merged_in_bands();
    return mix(merged, bytes() * figures_.unmerged_fetch, out_of_step) * kernel_.cache_per_byte;
  }

 private:
  /// L2 merges requests that neighbours make at the same time, unless they ask for early eviction. Without
  /// clusters, neighbours in the order of tiles are neighbours on the chip.
  [[nodiscard]] double merged_in_bands() const {
    const bool neighbours = tuning_.cluster_blocks() == 1;
    const double tokens = tokens_ * (tiles_m_ == 1 ? figures_.common_tokens : 1) *
                          (neighbours ? figures_.neighbours_tokens : 1);
    return tokens + weights_ * (tuning_.evict_first ? figures_.unmerged_fetch
                                : neighbours        ? figures_.neighbours_weights
                                                    : 1);
  }

  /// Neighbours have only their tokens in common, so a multicast gains most on the weights.
  [[nodiscard]] double merged_in_rows() const {
    const double token_share = tuning_.cluster_n > 1   ? figures_.row_multicast_tokens
                               : tuning_.cluster_k > 1 ? figures_.row_split_tokens
                                                       : figures_.row_tokens;
    return tokens_ * token_share + weights_ * figures_.row_weights;
  }

  const KernelCost& kernel_;
  const Tuning& tuning_;
  std::uint32_t tiles_m_;
  bool in_rows_;
  const Figures& figures_ = kernel_.figures;
  double tokens_ = kernel_.token_fetch / tuning_.cluster_n;
  double weights_ = kernel_.weight_fetch / tuning_.cluster_m;
};

/// How a kernel's blocks share the units with each other, and with those of the next kernel.
struct Placement {
  double early;        ///< The share of the next kernel's blocks that can start while this one runs.
  double unit_blocks;  ///< On the busiest unit.
  double launch;
  double head_start;  ///< Panels that a block has fetched when the previous kernel ends.
};

inline Placement place(const KernelCost& kernel, std::uint32_t workers, std::uint32_t active_clusters,
                       int pipeline_panels) {
  const Figures& figures = kernel.figures;
  const bool half_size = pipeline_panels <= kernel.half_pipeline;
  const double early = std::clamp((half_size ? 2.0 : 1.0) * (1.0 * active_clusters / workers) - 1, 0.0, 1.0);
  // Blocks of half size may land beside their own kind while other units stay empty.
  const double crowding = std::clamp(4.0 * workers / active_clusters - 2, 0.0, 1.0);
  const double pairing = half_size ? mix(figures.sparse_pairing, figures.pairing, crowding) : 0;
  return {.early = early,
          .unit_blocks = workers > active_clusters ? stages::ceil_div(workers, active_clusters) : 1 + pairing,
          .launch = (early == 1 ? figures.overlapped_launch + (half_size ? 0 : figures.moved_launch)
                                : figures.launch),
          .head_start = pipeline_panels * (early == 1 ? kernel.early_head_start : figures.late_head_start)};
}

/// DRAM's time, where `waste` is a further share that is lost on the weights.
inline double memory_time(const KernelCost& kernel, const Tuning& tuning, int step_panels, double waste) {
  const Figures& figures = kernel.figures;
  const double run = stages::weights_transposed(kernel.problem) ? kernel.tile.n / 64.0 : step_panels;
  if (kernel.problem.b.order != Order::packed) waste += figures.short_runs / (run * run);
  if (!tuning.evict_first) waste += figures.kept_weights;
  return kernel.memory_per_byte * (kernel.weight_bytes * (1 + waste) + kernel.spilled_bytes);
}

inline double output_time(const KernelCost& kernel, const Tuning& tuning, const stages::Schedule& schedule,
                          double waves) {
  const double tiles = waves + (schedule.sharers > 0 ? 1 : 0);
  return tiles * (kernel.output_start + kernel.output_stores / tuning.cluster_k) -
         (tiles - 1) * kernel.hidden_stores;
}

inline double merging(const KernelCost& kernel, const Tuning& tuning, const stages::Schedule& schedule,
                      double unit_blocks) {
  const Figures& figures = kernel.figures;
  const double bytes = 4.0 * kernel.tile.rows() * kernel.tile.built_columns();
  if (tuning.cluster_k > 1) {
    return figures.cluster_sum +
           figures.cluster_sum_byte * bytes * unit_blocks * (tuning.cluster_k - 1) / tuning.cluster_k;
  }
  if (schedule.sharers == 0) return 0;
  return figures.workspace_sum +
         figures.workspace_sum_byte * bytes * (1 + 1.0 * schedule.sharers / schedule.shared_tiles);
}

}  // namespace gemmsmith::model::hopper
