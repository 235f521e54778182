#include "backends/hip/candidates.hpp"

#include <algorithm>

#include "backends/hip/config.hpp"
#include "backends/hip/hardware.hpp"
#include "gemmsmith/error.hpp"
#include "model/tiles/cost.hpp"

namespace gemmsmith::hip {
namespace {

// Assumed, since none of these kernels has been timed. They rank candidates, and promise no speed.
constexpr model::TileFigures kTiledFigures{.matrix_share = 0.5, .memory_share = 0.8, .step_us = 0.5};
constexpr model::TileFigures kGenericFigures{.matrix_share = 0.2, .memory_share = 0.3, .step_us = 8};

model::Estimate predict(const Problem& problem, const Config& config, const Device& device) {
  const Instance& instance = config.instance;
  const model::Tiling tiling{instance.m, instance.n, config.split_k, config.stream_k, config.chiplets > 1};
  if (is_tiled(instance.arithmetic)) return model::estimate_tiles(problem, device, kTiledFigures, tiling);
  Device without_matrix_unit = device;
  without_matrix_unit.tflops_16bit = without_matrix_unit.tflops_8bit = device.tflops_f32;
  return model::estimate_tiles(problem, without_matrix_unit, kGenericFigures, tiling);
}

/// Whole tiles, Stream-K, and splits of K while they leave runs of some length and compute units to fill.
std::vector<Config> schedules_to_try(const Problem& problem, const Instance& instance, const Device& device) {
  constexpr std::uint32_t kShortestRun = 2;
  constexpr std::uint32_t kMostSplits = 16;
  constexpr std::uint32_t kMostBlocksPerUnit = 4;
  const std::optional<stages::Schedule> whole = schedule_for(problem, {instance}, device);
  if (!whole) return {};
  std::vector<Config> configs{{.instance = instance}, {.instance = instance, .stream_k = true}};
  if (whole->tiles() > static_cast<std::uint32_t>(device.compute_units))
    configs.push_back({.instance = instance, .persistent = true});
  const std::uint32_t room = kMostBlocksPerUnit * device.compute_units / whole->tiles();
  for (std::uint32_t split = 2; split <= std::min({room, whole->k_steps / kShortestRun, kMostSplits});
       split *= 2)
    configs.push_back({.instance = instance, .split_k = static_cast<int>(split)});
  return configs;
}

/// Among equal predictions, the one to prefer comes first.
template <typename Visit>
void for_each_candidate(const Problem& problem, const Device& device, const Visit& visit) {
  const Target target = target_of(device);
  const std::int64_t rows = model::even_products(problem).first.m;
  // The workers that groups leave idle come last, and would all fall to the same chiplets.
  const int most_chiplets = problem.grouped() ? 1 : device.chiplets;
  for (const Instance& instance : kInstances) {
    if (!can_run(instance, problem, target)) continue;
    const bool one_row_of_tiles = rows <= instance.m;
    for (Config config : schedules_to_try(problem, instance, device)) {
      for (const int chiplets : {most_chiplets, 1}) {
        config.chiplets = chiplets;
        const model::Estimate estimate = predict(problem, config, device);
        for (const int group : {8, 4, 1}) {
          config.group = group;
          const bool differs = group == 1 || (!one_row_of_tiles && (group == 4 || rows > 4 * instance.m));
          if (differs && schedule_for(problem, config, device)) visit(config, estimate);
        }
        if (chiplets == 1) break;
      }
    }
  }
}

}  // namespace

std::vector<Candidate> own_candidates(const Problem& problem, const Device& device) {
  std::vector<Candidate> all;
  for_each_candidate(problem, device, [&](const Config& config, const model::Estimate& estimate) {
    all.push_back({to_solution(config), estimate.us, config.stream_k, estimate.parts});
  });
  std::ranges::stable_sort(all, {}, &Candidate::predicted_us);
  return all;
}

Solution own_best(const Problem& problem, const Device& device) {
  std::optional<Config> best;
  double least_us = 0;
  for_each_candidate(problem, device, [&](const Config& config, const model::Estimate& estimate) {
    if (best && least_us <= estimate.us) return;
    best = config;
    least_us = estimate.us;
  });
  if (!best) throw Unsupported("no HIP kernel runs " + to_string(problem));
  return to_solution(*best);
}

}  // namespace gemmsmith::hip
