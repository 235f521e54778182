#include "model/hopper/cost.hpp"

#include <algorithm>
#include <cmath>

#include "gemmsmith/stages/fit.hpp"

namespace gemmsmith::model::hopper {
namespace {

using stages::ceil_div;
using stages::kPanelBytes;

/// Work that overlaps takes as long as its longest part, and a little longer where parts are nearly equal.
template <typename... Times>
double overlapped(Times... times) {
  const auto square = [](double x) { return x * x; };
  return std::sqrt(std::sqrt(std::sqrt((square(square(square(times))) + ...))));
}

/// Works in clocks.
class Estimate {
 public:
  Estimate(const Problem& problem, const Config& config, const Device& device, const Figures& figures)
      : problem_(problem), tile_(config.tile()), tuning_(config.tuning), device_(device), figures_(figures) {}

  [[nodiscard]] Prediction total() const {
    const double panels = panels_of_block();
    const double unit_panels = panels * residents();
    const double arithmetic = overlapped(unit_panels * arithmetic_per_panel(), power());
    const double shared_memory = unit_panels * shared_memory_per_panel();
    const double cache = overlapped(panels * latency_per_panel(), cache_traffic());
    const double memory = memory_traffic();

    const double launch = shares_unit() ? figures_.overlapped_launch : figures_.launch;
    const double busy = overlapped(overlapped(arithmetic, shared_memory, cache) + launch + output(),
                                   memory + memory_pause()) +
                        figures_.cluster_launch * (tuning_.cluster_blocks() - 1);
    const double bound = std::max({arithmetic, shared_memory, cache, memory});
    const double bare_output = std::min(output(), busy - bound);
    const double us = 1 / clocks_per_us_;
    return {(busy + split()) * us,
            {.arithmetic = arithmetic * us,
             .shared_memory = shared_memory * us,
             .cache = cache * us,
             .memory = memory * us,
             .launch = (busy - bound - bare_output) * us,
             .split = split() * us,
             .output = bare_output * us}};
  }

 private:
  [[nodiscard]] double whole_tiles() const {
    return ceil_div(schedule_.tiles() - schedule_.shared_tiles, schedule_.workers);
  }

  /// Of the busiest block.
  [[nodiscard]] double panels_of_block() const {
    const double shared = schedule_.sharers == 0 ? 0 : ceil_div(schedule_.shared_steps(), schedule_.sharers);
    return tuning_.panels *
           (whole_tiles() * ceil_div<std::uint32_t>(schedule_.k_steps, tuning_.cluster_k) + shared);
  }

  [[nodiscard]] double all_panels() const {
    return 1.0 * schedule_.tiles() * schedule_.k_steps * tuning_.panels * tuning_.sharing_blocks();
  }

  [[nodiscard]] bool half_size() const {
    return tile_.blocks_per_sm() == 2 &&
           2 * tuning_.stages * tuning_.panels * tile_.panel_bytes() < device_.l1_bytes;
  }

  /// Whether the next kernel can start while this one runs.
  [[nodiscard]] bool shares_unit() const { return 2 * schedule_.workers <= seats_ * (half_size() ? 2 : 1); }

  /// Blocks on the busiest multiprocessor.
  [[nodiscard]] double residents() const {
    const double least = ceil_div(schedule_.workers, seats_);
    return least == 1 && half_size() ? 1 + figures_.crowding * schedule_.workers / seats_ : least;
  }

  /// The matrix unit multiplies 4096 bytes by 64 lines in a clock.
  [[nodiscard]] double matrix_per_panel() const { return tile_.m * tile_.n * tile_.token_panels() / 32.0; }

  [[nodiscard]] double addition() const {
    return stages::block_scaled(problem_) ? figures_.scaled_addition : figures_.addition;
  }

  [[nodiscard]] double widening() const {
    return tile_.n * (tile_.m < 64 ? figures_.short_widening : figures_.long_widening);
  }

  [[nodiscard]] double arithmetic_per_panel() const {
    const double matrix = matrix_per_panel();
    if (tile_.math == Math::mxfp4) return overlapped(matrix, widening());
    if (tile_.math != Math::fp8 || !tile_.promotes_in_turns()) return matrix;
    return overlapped(matrix * figures_.promotion_in_turns,
                      tile_.warpgroups * tile_.sums_per_thread() * addition());
  }

  /// The card slows its clock before all of its matrix units can be busy.
  [[nodiscard]] double power() const {
    const double peak_units = device_.tflops_16bit * 1e6 / 4096 / clocks_per_us_;
    const double matrix =
        matrix_per_panel() *
        (tile_.math == Math::fp8 || tile_.math == Math::mxfp4 ? figures_.promoted_power : 1);
    return all_panels() *
           (matrix + figures_.fetch_power * (fetched_tokens() + fetched_weights()) / kPanelBytes) /
           (figures_.power_share * peak_units);
  }

  /// Each run of 64 rows reads all the columns.
  [[nodiscard]] double shared_memory_per_panel() const {
    const double lines =
        tile_.rows() / 64.0 * (tile_.math == Math::mxfp4 ? 32 + 2 * tile_.columns() : 64 + tile_.columns());
    const bool gathers = stages::block_scaled(problem_) && problem_.a_scales.order == Order::row_major;
    return overlapped(
        lines * kPanelBytes / figures_.shared_bytes + (gathers ? tokens() * figures_.gathered_scale : 0),
        (token_bytes() + tile_.n * tile_.weight_line_bytes()) / figures_.arriving_bytes);
  }

  /// The chains that one block cannot shorten: round the ring, through a loader, and through a consumer.
  [[nodiscard]] double latency_per_panel() const {
    const double round_trip = figures_.latency + figures_.multicast_latency * (tuning_.sharing_blocks() - 1);
    const double ring = round_trip / ((tuning_.stages - 1) * tuning_.panels);
    const int boxes = stages::weights_transposed(problem_) ? tile_.n / 64 : tile_.token_panels();
    const double loader = figures_.loader_step / tuning_.panels + figures_.loader_box * boxes;
    const double own_matrix = matrix_per_panel() / tile_.warpgroups;
    double consumer = tile_.stages_output() ? 0 : own_matrix + figures_.drain;
    if (tile_.math == Math::mxfp4) {
      consumer = widening() / tile_.warpgroups + figures_.widening_latency;
    } else if (tile_.math == Math::fp8) {
      const double drains = tile_.promotes_in_turns() ? 0.25 : tile_.slabs();
      const double additions = tile_.sums_per_thread() * addition();
      consumer = drains * figures_.drain + (tile_.promotes_in_turns()
                                                ? std::max(own_matrix, additions) + additions / 4
                                                : own_matrix + additions);
    }
    return overlapped(ring, loader, consumer);
  }

  [[nodiscard]] double tokens() const {
    return static_cast<double>(std::min<std::int64_t>(tile_.m, problem_.m));
  }
  [[nodiscard]] double token_bytes() const { return tokens() * tile_.token_panels() * kPanelBytes; }
  [[nodiscard]] double fetched_tokens() const { return token_bytes() / tuning_.cluster_n; }
  [[nodiscard]] double fetched_weights() const {
    return 1.0 * tile_.n * tile_.weight_line_bytes() / tuning_.cluster_m;
  }

  /// Of the tiles, those that Stream-K works on out of step with one another.
  [[nodiscard]] double out_of_step() const {
    return tuning_.stream_k > 0 ? 1.0 * schedule_.shared_tiles / schedule_.tiles() : 0;
  }

  /// L2 merges requests that neighbours make at the same time, unless they ask for early eviction.
  [[nodiscard]] double cache_traffic() const {
    const double in_step = fetched_tokens() * (schedule_.tiles_m == 1 ? figures_.lone_token_fetch : 1) +
                           fetched_weights() * (tuning_.evict_first ? figures_.unmerged_fetch : 1);
    const double unmerged = (fetched_tokens() + fetched_weights()) * figures_.unmerged_fetch;
    return all_panels() * std::lerp(in_step, unmerged, out_of_step()) /
           (figures_.cache_bytes * device_.compute_units);
  }

  [[nodiscard]] double bytes(const Matrix& matrix, std::int64_t rows, std::int64_t columns) const {
    return static_cast<double>(rows * columns) * static_cast<double>(problem_.batch) * bits_of(matrix.type) /
           8;
  }

  /// Tokens and outputs stay in L2 as far as half of it can hold them.
  [[nodiscard]] double memory_traffic() const {
    const double room = static_cast<double>(device_.l2_bytes) / 2;
    const double weights = bytes(problem_.b, problem_.n, problem_.k);
    const double tokens = bytes(problem_.a, problem_.m, problem_.k);
    const double others = tokens + bytes(problem_.d, problem_.m, problem_.output_columns());
    // Tiles that are out of step share their inputs only while those all fit.
    const double again = out_of_step() * all_panels() *
                         (schedule_.tiles_m > 1 ? fetched_weights() + fetched_tokens() : 0) *
                         std::max(0.0, 1 - room / (out_of_step() * weights + tokens));
    const double waste = (problem_.b.order == Order::packed ? 0 : figures_.short_runs / tuning_.panels) +
                         (tuning_.evict_first ? 0 : figures_.kept_weights);
    const double bytes_per_clock = figures_.memory_share * device_.memory_gbps * 1e3 / clocks_per_us_;
    const double all = (weights * (1 + waste) + std::max(0.0, others - room) + again) / bytes_per_clock;

    // A last wave that is too thin cannot keep DRAM busy.
    const double last_tiles =
        schedule_.tiles() - schedule_.shared_tiles - (whole_tiles() - 1) * schedule_.workers;
    if (whole_tiles() < 2) return all;
    const double last_wave = all * last_tiles / schedule_.tiles();
    return all - last_wave +
           std::max(last_wave, 1.0 * schedule_.k_steps * tuning_.panels * latency_per_panel());
  }

  [[nodiscard]] double memory_pause() const {
    if (!shares_unit()) return figures_.memory_pause + output() / std::max(1.0, whole_tiles());
    return problem_.weights_are_fixed() ? figures_.fixed_weights_pause : figures_.overlapped_pause;
  }

  [[nodiscard]] double output() const {
    const bool aligned = stages::tma_can_address(problem_.d, problem_.batch);
    const double bytes = tokens() * tile_.n * bits_of(problem_.d.type) / 8 / tuning_.cluster_k;
    return (whole_tiles() + (schedule_.sharers > 0 ? 1 : 0)) *
           (figures_.output + bytes * (aligned ? figures_.output_byte : figures_.unaligned_output_byte));
  }

  [[nodiscard]] double split() const {
    const double sum_bytes = 4.0 * tile_.m * tile_.n;
    if (tuning_.cluster_k > 1) {
      return figures_.cluster_sum + figures_.cluster_sum_byte * sum_bytes * residents() *
                                        (tuning_.cluster_k - 1) / tuning_.cluster_k;
    }
    if (schedule_.sharers == 0) return 0;
    return figures_.workspace_sum +
           figures_.workspace_sum_byte * sum_bytes * (1 + 1.0 * schedule_.sharers / schedule_.shared_tiles);
  }

  const Problem& problem_;
  const Tile& tile_;
  const Tuning& tuning_;
  const Device& device_;
  const Figures& figures_;
  double clocks_per_us_ = figures_.clock_share * device_.clock_ghz * 1e3;
  std::uint32_t seats_ = seats(device_, tuning_.cluster_blocks());
  stages::Schedule schedule_ = stages::make_schedule(problem_, tile_, tuning_, seats_);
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
