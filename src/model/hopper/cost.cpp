#include "model/hopper/cost.hpp"

#include <algorithm>
#include <cmath>

#include "gemmsmith/stages/fit.hpp"

namespace gemmsmith::model::hopper {
namespace {

using stages::ceil_div;
using stages::kPanelBytes;

constexpr double eighth_power(double x) { return x * x * (x * x) * (x * x * (x * x)); }

/// Work that overlaps takes as long as its longest part, and a little longer where parts are nearly equal.
template <typename... Times>
double overlapped(Times... times) {
  return std::sqrt(std::sqrt(std::sqrt((eighth_power(times) + ...))));
}

/// Works in clocks. A "unit" is a multiprocessor.
class Estimate {
 public:
  Estimate(const Problem& problem, const Config& config, const Device& device, const Figures& figures)
      : problem_(problem), tile_(config.tile()), tuning_(config.tuning), device_(device), figures_(figures) {}

  [[nodiscard]] Prediction total() const {
    const double chain = chain_per_panel();
    const double arithmetic = overlapped(unit_panels_ * matrix_per_panel(),
                                         unit_panels_ * beside_matrix_per_panel(), power(), panels_ * chain);
    const double shared_memory = unit_panels_ * shared_memory_per_panel();
    const double cache = overlapped(ring(), intake(), cache_traffic());
    const double memory = memory_traffic();
    const double output = output_time();

    // On the chip the last block to start decides, while DRAM is busy as soon as enough of them have.
    const double launch = early_blocks_ == 1 ? figures_.overlapped_launch : figures_.launch;
    const double pause =
        std::lerp(figures_.memory_pause + output / std::max(1.0, waves_),
                  problem_.weights_are_fixed() ? figures_.fixed_weights_pause : figures_.overlapped_pause,
                  early_blocks_ * early_blocks_);
    const double busy =
        overlapped(overlapped(arithmetic, shared_memory, cache) + launch + output, memory + pause) +
        figures_.cluster_launch * (tuning_.cluster_blocks() - 1) +
        figures_.last_step * tuning_.panels * chain;
    const double split = merging() + std::max(0.0, out_of_step_traffic() - out_of_step_ * busy);

    const double beyond_bound = busy - std::max({arithmetic, shared_memory, cache, memory});
    const double us = 1 / clocks_per_us_;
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
  /// A panel is 128 bytes deep, and the matrix unit takes 32 pairs of lines a clock.
  [[nodiscard]] double products_per_panel() const { return tile_.m * tile_.n * tile_.token_panels() / 32.0; }
  [[nodiscard]] bool in_turns() const { return tile_.math == Math::fp8 && tile_.promotes_in_turns(); }
  [[nodiscard]] double matrix_per_panel() const {
    return products_per_panel() * (in_turns() ? figures_.promotion_in_turns : 1);
  }

  /// The ordinary instructions that promote FP8 sums or widen MXFP4 weights.
  [[nodiscard]] double beside_matrix_per_panel() const {
    if (tile_.math == Math::mxfp4)
      return tile_.n * (tile_.m == 8   ? figures_.warp_widening
                        : tile_.m < 64 ? figures_.short_widening
                                       : figures_.long_widening);
    if (tile_.math != Math::fp8) return 0;
    return tile_.m * tile_.n / 128.0 *
           (stages::block_scaled(problem_) ? figures_.scaled_addition : figures_.addition);
  }

  /// The card slows its clock before all of its matrix units can be busy.
  [[nodiscard]] double power() const {
    const double extra = tile_.math == Math::mxfp4        ? figures_.widened_power
                         : stages::block_scaled(problem_) ? figures_.scaled_power
                                                          : 1;
    const double per_panel = products_per_panel() * extra +
                             figures_.fetch_power * (fetched_tokens_ + fetched_weights_) / kPanelBytes;
    return all_panels_ * per_panel * 4096 * clocks_per_us_ /
           (figures_.power_share * device_.tflops_16bit * 1e6);
  }

  /// What one loader, or one warpgroup, must do one thing after another.
  [[nodiscard]] double chain_per_panel() const {
    const auto boxes = [&](bool weights, int each_panel) {
      return stages::takes_one_box(problem_, tile_, tuning_, weights) ? 1 : each_panel * tuning_.panels;
    };
    const int most_boxes = std::max(boxes(false, tile_.token_panels()),
                                    boxes(true, stages::weights_transposed(problem_) ? tile_.n / 64 : 1));
    const double loader = (figures_.loader_step + figures_.loader_box * most_boxes) / tuning_.panels;
    const double matrix = products_per_panel() / tile_.warpgroups;
    const double beside = beside_matrix_per_panel() / tile_.warpgroups;
    if (tile_.math == Math::mxfp4) return std::max(loader, beside + figures_.widening_latency);
    // Runs of four panels overlap all but their ends.
    if (in_turns())
      return std::max(loader, std::max(matrix, beside) + (beside + figures_.drain) / 4 + figures_.turn);
    if (tile_.math == Math::fp8) return std::max(loader, matrix + beside + tile_.slabs() * figures_.drain);
    return std::max(loader, figures_.least_panel);
  }

  /// Each run of 64 rows reads all the columns.
  [[nodiscard]] double shared_memory_per_panel() const {
    const double lines =
        tile_.rows() / 64.0 * (tile_.math == Math::mxfp4 ? 32 + 2 * tile_.columns() : 64 + tile_.columns());
    const bool gathers = stages::block_scaled(problem_) && problem_.a_scales.order == Order::row_major;
    return lines * kPanelBytes / figures_.shared_bytes + (gathers ? tokens_ * figures_.gathered_scale : 0);
  }

  /// Blocks that start early have filled their ring.
  [[nodiscard]] double late_panels() const {
    const double head_start = early_blocks_ < 1              ? figures_.late_head_start
                              : problem_.weights_are_fixed() ? figures_.fixed_head_start
                                                             : figures_.head_start;
    return std::max(0.0, panels_ - head_start * tuning_.stages * tuning_.panels);
  }

  [[nodiscard]] double ring_per_panel() const {
    return (figures_.latency + figures_.multicast_latency * (tuning_.sharing_blocks() - 1)) /
           ((tuning_.stages - 1) * tuning_.panels);
  }
  [[nodiscard]] double ring() const { return late_panels() * ring_per_panel(); }

  /// One unit can take in only so much, and less of what comes all the way from DRAM.
  [[nodiscard]] double intake() const {
    const double from_memory = fetched_weights_ / schedule_.tiles_m / figures_.memory_intake;
    return unit_panels_ / panels_ * late_panels() *
           (from_memory + (fetched_tokens_ + fetched_weights_) / figures_.cache_intake);
  }

  /// L2 merges requests that neighbours make at the same time, unless they ask for early eviction. Without
  /// clusters, neighbours in the order of tiles are neighbours on the chip.
  [[nodiscard]] double cache_traffic() const {
    const bool neighbours = tuning_.cluster_blocks() == 1;
    const double tokens = fetched_tokens_ * (schedule_.tiles_m == 1 ? figures_.common_tokens : 1) *
                          (neighbours ? figures_.neighbours_tokens : 1);
    const double weights = fetched_weights_ * (tuning_.evict_first ? figures_.unmerged_fetch
                                               : neighbours        ? figures_.neighbours_weights
                                                                   : 1);
    const double unmerged = (fetched_tokens_ + fetched_weights_) * figures_.unmerged_fetch;
    return all_panels_ * std::lerp(tokens + weights, unmerged, out_of_step_) /
           (figures_.cache_bytes * device_.compute_units);
  }

  [[nodiscard]] double bytes(const Matrix& matrix, std::int64_t rows, std::int64_t columns) const {
    return static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(problem_.batch) *
           bits_of(matrix.type) / 8;
  }
  [[nodiscard]] double weight_bytes() const { return bytes(problem_.b, problem_.n, problem_.k); }
  [[nodiscard]] double token_bytes() const { return bytes(problem_.a, problem_.m, problem_.k); }
  /// Each half of L2 keeps its own copy of what its units read.
  [[nodiscard]] double cache_room() const { return static_cast<double>(device_.l2_bytes) / 2; }
  [[nodiscard]] double memory_clocks(double bytes) const {
    return bytes * clocks_per_us_ / (figures_.memory_share * device_.memory_gbps * 1e3);
  }

  [[nodiscard]] double memory_traffic() const {
    const double run = stages::weights_transposed(problem_) ? tile_.n / 64.0 : tuning_.panels;
    const double idle =
        std::max(0.0, 1 - 1.0 * schedule_.workers * tuning_.cluster_blocks() / device_.compute_units);
    const double waste = (problem_.b.order == Order::packed ? 0 : figures_.short_runs / (run * run)) +
                         (tuning_.evict_first ? 0 : figures_.kept_weights) +
                         figures_.idle_units * idle * idle + (crowded_ ? figures_.crowded_memory : 0);
    const double others = token_bytes() + bytes(problem_.d, problem_.m, problem_.output_columns());
    const double all = memory_clocks(weight_bytes() * (1 + waste) + std::max(0.0, others - cache_room()));
    if (waves_ < 2) return all;
    // A last wave that is too thin cannot keep DRAM busy.
    const double last_wave = all *
                             (schedule_.tiles() - schedule_.shared_tiles - (waves_ - 1) * schedule_.workers) /
                             schedule_.tiles();
    return all - last_wave + std::max(last_wave, ring_per_panel() * schedule_.k_steps * tuning_.panels);
  }

  /// Tiles that are out of step share their inputs only as far as L2 holds them all.
  [[nodiscard]] double out_of_step_traffic() const {
    if (out_of_step_ == 0 || schedule_.tiles_m == 1) return 0;
    const double misses = std::max(0.0, 1 - cache_room() / (out_of_step_ * weight_bytes() + token_bytes()));
    return memory_clocks(figures_.out_of_step_misses * misses * out_of_step_ * all_panels_ *
                         (fetched_weights_ + fetched_tokens_));
  }

  [[nodiscard]] double output_time() const {
    const bool aligned = stages::tma_can_address(problem_.d, problem_.batch);
    const double per_byte = !aligned        ? figures_.unaligned_output_byte
                            : tile_.swapped ? figures_.swapped_output_byte
                                            : figures_.output_byte;
    const double bytes = tokens_ * tile_.n * bits_of(problem_.d.type) / 8 / tuning_.cluster_k;
    return (waves_ + (schedule_.sharers > 0 ? 1 : 0)) *
           ((tile_.stages_output() ? figures_.output : figures_.direct_output) + bytes * per_byte);
  }

  [[nodiscard]] double merging() const {
    const double bytes = 4.0 * tile_.m * tile_.n;
    if (tuning_.cluster_k > 1) {
      return figures_.cluster_sum + figures_.cluster_sum_byte * bytes * unit_panels_ / panels_ *
                                        (tuning_.cluster_k - 1) / tuning_.cluster_k;
    }
    if (schedule_.sharers == 0) return 0;
    return figures_.workspace_sum +
           figures_.workspace_sum_byte * bytes * (1 + 1.0 * schedule_.sharers / schedule_.shared_tiles);
  }

  const Problem& problem_;
  const Tile& tile_;
  const Tuning& tuning_;
  const Device& device_;
  const Figures& figures_;
  double clocks_per_us_ = figures_.clock_share * device_.clock_ghz * 1e3;
  std::uint32_t seats_ = seats(device_, tuning_.cluster_blocks());
  stages::Schedule schedule_ = stages::make_schedule(problem_, tile_, tuning_, seats_);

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

  bool half_size_ =
      tile_.blocks_per_sm() == 2 &&
      2 * std::int64_t{tuning_.stages} * tuning_.panels * tile_.panel_bytes() < device_.l1_bytes;
  bool crowded_ = schedule_.workers > seats_;
  /// The share of the next kernel's blocks that can start while this one runs.
  double early_blocks_ = std::clamp((half_size_ ? 2.0 : 1.0) * seats_ / schedule_.workers - 1, 0.0, 1.0);
  /// Of the busiest unit. Blocks of half size may land beside their own kind while other units stay empty.
  double unit_panels_ =
      panels_ * (crowded_ ? ceil_div(schedule_.workers, seats_)
                          : 1 + (half_size_ ? figures_.pairing *
                                                  std::clamp(4.0 * schedule_.workers / seats_ - 2, 0.0, 1.0)
                                            : 0));

  double tokens_ = static_cast<double>(std::min<std::int64_t>(tile_.m, problem_.m));
  // Bytes that one block asks for in one panel.
  double fetched_tokens_ = tokens_ * tile_.token_panels() * kPanelBytes / tuning_.cluster_n;
  double fetched_weights_ = 1.0 * tile_.n * tile_.weight_line_bytes() / tuning_.cluster_m;
};

}  // namespace

std::uint32_t seats(const Device& device, int cluster_blocks) {
  if (cluster_blocks <= 2) return std::max(1, device.compute_units / cluster_blocks);
  const int grouped = device.compute_units * 10 / 11;
  return std::max(1, grouped / 16 * (16 / cluster_blocks) + grouped % 16 / cluster_blocks);
}

Prediction predict(const Problem& problem, const Config& config, const Device& device,
                   const Figures& figures) {
  return Estimate(problem, config, device, figures).total();
}

}  // namespace gemmsmith::model::hopper
