#include "backends/cuda/generic/candidates.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/common/ranking.hpp"
#include "backends/cuda/prepass/staging.hpp"
#include "gemmsmith/error.hpp"
#include "model/groups/even_routing.hpp"

namespace gemmsmith::cuda::generic {
namespace {

constexpr std::array kTiles = {kLargeTile, kSmallTile};

std::string kernel_name(const Tile& tile) {
  return "generic_" + std::to_string(tile.m) + 'x' + std::to_string(tile.n);
}

Solution to_solution(const Config& config) {
  Solution solution{kBackendName, kernel_name(config.tile)};
  if (config.split_k > 1) solution.knobs.push_back({"splitk", config.split_k});
  if (config.stream_k) solution.knobs.push_back({"streamk"});
  if (config.restaged) solution.knobs.push_back({"restaged"});
  return solution;
}

double peak_tflops(Arithmetic arithmetic, const Device& device) {
  switch (arithmetic) {
    case Arithmetic::i8: return device.tflops_8bit;
    case Arithmetic::tf32: return device.tflops_16bit / 2;
    case Arithmetic::f32: return device.tflops_f32;
    case Arithmetic::f64: return device.tflops_f64;
    case Arithmetic::f16:
    case Arithmetic::f16_blocks:
    case Arithmetic::bf16: break;
  }
  return device.tflops_16bit;
}

// The shares of peak are assumptions, chosen low so that a kernel written for the card ranks ahead.
constexpr double kLargeTileMathShare = 0.35;
constexpr double kSmallTileMathShare = 0.15;
constexpr double kMemoryShare = 0.5;
constexpr double kLaunchUs = 6;

/// No prediction is lower.
double least_us(const Problem& problem, const Device& device) {
  const double weights = static_cast<double>(problem.n) * static_cast<double>(problem.k);
  const double products = weights * static_cast<double>(problem.m) * static_cast<double>(problem.batch);
  return kLaunchUs +
         std::max(2e-6 * products / (kLargeTileMathShare * peak_tflops(arithmetic_for(problem), device)),
                  1e-3 * weights * bits_of(problem.b.type) / 8 / (kMemoryShare * device.memory_gbps));
}

/// The slower of memory and the busiest multiprocessor.
TimeParts predict(const Problem& problem, const Tile& tile, const stages::Schedule& schedule,
                  const Device& device) {
  constexpr double kMergeUs = 3;
  constexpr double kLoadLatencyUs = 0.85;
  constexpr double kFinishUsPerSum = 3e-4;
  const double math_share = tile == kLargeTile ? kLargeTileMathShare : kSmallTileMathShare;
  const Arithmetic arithmetic = arithmetic_for(problem);
  const double units = device.compute_units;
  const double blocks_per_unit = std::ceil(schedule.workers / units);

  double step_us = 2e-6 * tile.m * tile.n * step_length(arithmetic) * units /
                   (math_share * peak_tflops(arithmetic, device));
  double bytes = static_cast<double>(problem.batch) * static_cast<double>(problem.m) *
                 static_cast<double>(bytes_of(problem.d.type, problem.output_columns()));
  for (const Side side : {Side::a, Side::b}) {
    const Lines lines = lines_of(problem, side);
    bytes += static_cast<double>(lines.batches) * static_cast<double>(lines.count) *
             static_cast<double>(bytes_of(lines.type, lines.length));
    if (route_for(problem, side) != Route::converted) continue;
    // A thread converts one chunk after another, and only the other resident blocks fill its waits.
    const auto rows =
        static_cast<double>(std::min<std::int64_t>(side == Side::a ? tile.m : tile.n, lines.count));
    step_us += kLoadLatencyUs * std::ceil(rows * kStepChunks / tile.threads()) /
               std::min<double>(blocks_per_unit, tile.resident);
  }
  const double tiles_per_unit = blocks_per_unit * schedule.tiles() / schedule.workers;
  const double unit_us = tiles_per_unit * schedule.k_steps * step_us +
                         std::ceil(tiles_per_unit) * tile.m * tile.n * kFinishUsPerSum;
  const double busy_units = std::min(schedule.workers / units, 1.0);
  const double memory_us = 1e-3 * bytes / (kMemoryShare * busy_units * device.memory_gbps);
  return {.arithmetic = unit_us,
          .memory = memory_us,
          .launch = kLaunchUs,
          .split = schedule.shared_tiles > 0 ? kMergeUs : 0};
}

/// With no name yet.
Candidate rate(const Config& config, TimeParts parts, double prepass_us) {
  parts.prepass = prepass_us;
  return {
      .predicted_us = std::max(parts.arithmetic, parts.memory) + parts.launch + parts.split + parts.prepass,
      .stream_k = config.stream_k,
      .parts = parts};
}

/// Whole tiles, Stream-K, and splits of K while they leave long runs and multiprocessors to fill.
std::vector<Config> schedules_to_try(const Problem& problem, const Tile& tile, const Device& device) {
  constexpr std::uint32_t kShortestRun = 4;
  constexpr std::uint32_t kMostSplits = 16;
  const std::optional<stages::Schedule> whole = schedule_for(problem, {tile}, device);
  if (!whole || !exists(arithmetic_for(problem), tile)) return {};
  std::vector<Config> configs = {{.tile = tile}, {.tile = tile, .stream_k = true}};
  const auto room = static_cast<std::uint32_t>(device.compute_units * tile.resident) / whole->tiles();
  for (std::uint32_t split = 2; split <= std::min({room, whole->k_steps / kShortestRun, kMostSplits});
       split *= 2) {
    configs.push_back({.tile = tile, .split_k = static_cast<int>(split)});
  }
  return configs;
}

template <typename Visit>
void for_each_grouped_candidate(const Problem& problem, const Device& device, Visit visit) {
  const model::EvenProducts products = model::even_products(problem);
  for (const Tile& tile : kTiles) {
    model::Estimate total = model::estimate_passes(problem, device);
    const auto add = [&](const Problem& product) {
      const std::optional<stages::Schedule> schedule = schedule_for(product, {tile}, device);
      if (!schedule || !exists(arithmetic_for(product), tile)) return false;
      const Candidate rated = rate({tile}, predict(product, tile, *schedule, device), 0);
      total += {rated.parts, rated.predicted_us};
      return true;
    };
    if (add(products.first) &&
        (products.second ? add(*products.second) : schedule_for(problem, {tile}, device).has_value()))
      visit(Config{tile}, Candidate{.predicted_us = total.us, .parts = total.parts});
  }
}

template <typename Visit>
void for_each_candidate(const Problem& problem, const Device& device, Visit visit) {
  if (problem.grouped()) return for_each_grouped_candidate(problem, device, visit);
  constexpr double kPrePassUs = 4;
  constexpr double kPrePassMemoryShare = 0.7;
  const Problem staged = staged_form(problem);
  const double traffic = restaging_traffic(problem, staged);
  // The copies live in the workspace, which must not crowd out the operands.
  const bool may_restage = traffic > 0 && traffic < static_cast<double>(device.memory_bytes) / 16;
  const double restaging_us = kPrePassUs + 1e-3 * traffic / (kPrePassMemoryShare * device.memory_gbps);

  for (const Tile& tile : kTiles) {
    for (Config config : schedules_to_try(problem, tile, device)) {
      const std::optional<stages::Schedule> schedule = schedule_for(problem, config, device);
      if (!schedule) continue;
      visit(config, rate(config, predict(problem, tile, *schedule, device), 0));
      config.restaged = true;
      if (may_restage) visit(config, rate(config, predict(staged, tile, *schedule, device), restaging_us));
    }
  }
}

}  // namespace

std::vector<Candidate> candidates(const Problem& problem, const Device& device) {
  return all_of([&](const auto& visit) { for_each_candidate(problem, device, visit); }, to_solution);
}

std::optional<Candidate> best(const Problem& problem, const Device& device, double limit_us) {
  if (least_us(model::even_products(problem).first, device) > limit_us) return std::nullopt;
  return fastest_of([&](const auto& visit) { for_each_candidate(problem, device, visit); }, to_solution);
}

std::optional<Config> to_config(const Solution& solution) {
  const auto* const tile = std::ranges::find(kTiles, solution.kernel, kernel_name);
  if (tile == kTiles.end()) return std::nullopt;
  for (const Knob& knob : solution.knobs) {
    if (knob.name != "splitk" && knob.name != "streamk" && knob.name != "restaged") {
      throw Unsupported(solution.kernel + " has no knob named '" + knob.name +
                        "': only splitk, streamk and restaged");
    }
  }
  return Config{*tile, solution.knob("splitk", 1), solution.knob("streamk") != 0,
                solution.knob("restaged") != 0};
}

}  // namespace gemmsmith::cuda::generic
