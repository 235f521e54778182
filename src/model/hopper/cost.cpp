#include "model/hopper/cost.hpp"

#include <algorithm>
#include <cmath>

#include "gemmsmith/stages/sm90/fit.hpp"
#include "model/hopper/terms.hpp"

namespace gemmsmith::model::hopper {
namespace {

using stages::ceil_div;

/// Works in clocks. A "unit" is a multiprocessor.
class Estimate {
 public:
  Estimate(const KernelCost& kernel, const Division& division, const Tuning& tuning)
      : kernel_(kernel), division_(division), tuning_(tuning) {}

  [[nodiscard]] Prediction total() const {
    const double chain = std::max(loader_per_panel(), kernel_.consumer_chain);
    const double power = all_panels_ * fetches_.power();
    const double latency = late_panels_ * latency_per_panel();
    const double intake = placement_.unit_blocks * late_panels_ * fetches_.intake();
    const double cache_traffic = all_panels_ * fetches_.cache(out_of_step_);
    const double on_chip =
        overlapped(unit_panels_ * kernel_.unit, power, panels_ * chain, latency, intake, cache_traffic);
    const double memory = memory_traffic();
    const double output = output_time(kernel_, tuning_, schedule_, waves_);

    // On the chip the last block to start decides, while DRAM is busy as soon as enough of them have.
    const double late_pause = figures_.memory_pause + output / std::max(1.0, waves_);
    const double pause = mix(late_pause, kernel_.early_pause, placement_.early * placement_.early);
    const double launch = placement_.launch +
                          figures_.block_launch * schedule_.workers * tuning_.cluster_blocks() +
                          (stages::block_scaled(problem_) ? figures_.scaled_launch : 0);
    const double busy = overlapped(on_chip + launch + output, memory + pause) +
                        figures_.cluster_launch * (tuning_.cluster_blocks() - 1) +
                        figures_.last_step * tuning_.panels * chain;
    const double split = merging(kernel_, tuning_, schedule_, placement_.unit_blocks) + crowded_out_c() +
                         std::max(0.0, out_of_step_traffic() - out_of_step_ * busy);

    const double arithmetic = overlapped(unit_panels_ * kernel_.matrix, unit_panels_ * kernel_.beside_matrix,
                                         power, panels_ * chain);
    const double shared_memory = unit_panels_ * kernel_.shared_memory;
    const double cache = overlapped(latency, intake, cache_traffic);
    const double beyond_bound = busy - std::max({arithmetic, shared_memory, cache, memory});
    const double us = 1 / kernel_.clocks_per_us;
    return {(busy + split) * us,
            {.arithmetic = arithmetic * us,
             .shared_memory = shared_memory * us,
             .cache = cache * us,
             .memory = memory * us,
             .launch = std::max(0.0, beyond_bound - output) * us,
             .split = split * us,
             .output = std::min(beyond_bound, output) * us}};
  }

 private:
  [[nodiscard]] double loader_per_panel() const {
    const auto boxes = [&](bool weights, int each_panel) {
      return stages::takes_one_box(problem_, tile_, tuning_, weights) ? 1 : each_panel * tuning_.panels;
    };
    const int most_boxes = std::max(boxes(false, tile_.token_panels()),
                                    boxes(true, stages::weights_transposed(problem_) ? tile_.n / 64 : 1));
    return (figures_.loader_step + figures_.loader_box * most_boxes) / tuning_.panels;
  }

  /// Where a cluster's partial sums leave C no room in the pipeline, each window waits for its own part.
  [[nodiscard]] double crowded_out_c() const {
    constexpr double kWindowClocks = 1100;
    if (tuning_.cluster_k == 1 || !stages::adds_c_at_once(problem_)) return 0;
    const stages::SharedLayout shared = stages::fit_shared_layout(
        tile_, tuning_, stages::block_scaled(problem_), static_cast<int>(kernel_.device.l1_bytes));
    if (stages::adds_c_at_once(problem_, tile_, tuning_, shared)) return 0;
    return kWindowClocks * tile_.slabs() * tile_.windows_per_slab();
  }

  [[nodiscard]] double latency_per_panel() const {
    return (figures_.latency + figures_.multicast_latency * (tuning_.sharing_blocks() - 1)) /
           (pipeline_panels_ - tuning_.panels);
  }

  [[nodiscard]] double memory_traffic() const {
    const double idle =
        std::max(0.0, 1 - 1.0 * schedule_.workers * tuning_.cluster_blocks() / kernel_.device.compute_units);
    const double sharing = schedule_.workers > active_clusters_
                               ? figures_.crowded_memory
                               : figures_.paired_memory * (placement_.unit_blocks - 1);
    const double waste = (figures_.first_idle_units + figures_.idle_units * idle) * idle + sharing +
                         (tuning_.cluster_blocks() > 2 ? figures_.clustered_memory : 0);
    const double all = memory_time(kernel_, tuning_, tuning_.panels, waste);
    if (waves_ < 2) return all;
    // A last wave that is too thin cannot keep DRAM busy.
    const double last_wave = all *
                             (schedule_.tiles() - schedule_.shared_tiles - (waves_ - 1) * schedule_.workers) /
                             schedule_.tiles();
    return all - last_wave + std::max(last_wave, latency_per_panel() * schedule_.k_steps * tuning_.panels);
  }

  /// Tiles that are out of step share their inputs only as far as L2 holds them all.
  [[nodiscard]] double out_of_step_traffic() const {
    if (out_of_step_ == 0 || schedule_.tiles_m == 1) return 0;
    const double misses =
        std::max(0.0, 1 - kernel_.cache_room / (out_of_step_ * kernel_.weight_bytes + kernel_.token_bytes));
    return kernel_.memory_per_byte * figures_.out_of_step_misses * misses * out_of_step_ * all_panels_ *
           fetches_.bytes();
  }

  const KernelCost& kernel_;
  const Division& division_;
  const Tuning& tuning_;
  const Problem& problem_ = kernel_.problem;
  const Tile& tile_ = kernel_.tile;
  const Figures& figures_ = kernel_.figures;
  Fetches fetches_{kernel_, tuning_, division_.tiling.tiles_m, division_.runs_in_rows()};
  std::uint32_t active_clusters_ = division_.active_clusters;
  stages::Schedule schedule_ =
      stages::with_workers(in_steps(division_.tiling, tuning_.panels), tuning_, active_clusters_);

  /// Of whole tiles.
  double waves_ = ceil_div(schedule_.tiles() - schedule_.shared_tiles, schedule_.workers);
  /// Of the busiest block.
  double panels_ =
      tuning_.panels * (waves_ * ceil_div<std::uint32_t>(schedule_.k_steps, tuning_.cluster_k) +
                        (schedule_.sharers == 0 ? 0 : ceil_div(schedule_.shared_steps(), schedule_.sharers)));
  double all_panels_ =
      1.0 * schedule_.tiles() * schedule_.k_steps * tuning_.panels * tuning_.sharing_blocks();
  /// The share of the tiles that Stream-K works on at different places along K.
  double out_of_step_ = tuning_.stream_k > 0 ? 1.0 * schedule_.shared_tiles / schedule_.tiles() : 0;

  int pipeline_panels_ = tuning_.stages * tuning_.panels;
  Placement placement_ = place(kernel_, schedule_.workers, active_clusters_, pipeline_panels_);
  double late_panels_ = std::max(0.0, panels_ - placement_.head_start);
  double unit_panels_ = placement_.unit_blocks * panels_;
};

}  // namespace

Prediction predict(const Problem& problem, const Config& config, const Device& device,
                   const Figures& figures) {
  const KernelCost kernel(ProblemCost(problem, device, figures), config.instance);
  Division division{.instance = config.instance,
                    .tuning = config.tuning,
                    .active_clusters = count_active_clusters(device, config.tuning.cluster_blocks())};
  division.tuning.panels = 1;
  division.tiling = stages::tile_problem(problem, config.tile(), division.tuning);
  return Estimate(kernel, division, config.tuning).total();
}

// With all calls inlined, the compiler drops the parts.
[[gnu::flatten]] double predict_us(const KernelCost& kernel, const Division& division, const Tuning& tuning) {
  return Estimate(kernel, division, tuning).total().us;
}

}  // namespace gemmsmith::model::hopper
