#include "backends/cuda/pipelined/candidates.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/common/ranking.hpp"
#include "backends/cuda/pipelined/cost.hpp"
#include "backends/cuda/prepass/staging.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cuda::pipelined {
namespace {

/// Those that take the inputs as they are come before the one that has them widened.
constexpr std::array kLoops = {Math::int8,  Math::fp8,   Math::int4, Math::mxfp4,
                               Math::nvfp4, Math::bytes, Math::half};

std::string kernel_name(const Tile& tile) {
  return std::string("pipelined_") + tile.loop().name + std::to_string(tile.m) + 'x' + std::to_string(tile.n);
}

/// A tile is passed over if a lower one holds all rows, or if it would read the weights many times more often
/// than a higher one.
bool is_worth_trying(const Tile& tile, const Problem& product) {
  return std::ranges::none_of(kTiles, [&](const Tile& other) {
    if (other.math != tile.math || (product.numerics.batch_invariant && other.warps_k > 1)) return false;
    return other.m < tile.m ? product.m <= other.m
                            : other.m > tile.m && product.m > (tile.m < 64 ? 4 : 32) * tile.m;
  });
}

/// Whole tiles, Stream-K, and the two deepest splits of the last wave that leave each block a multiprocessor.
std::vector<Division> divisions_to_try(const stages::Schedule& whole, const Device& device) {
  constexpr std::uint32_t kMostSplits = 16;
  const std::uint32_t units = device.compute_units;
  std::vector<Division> divisions = {{}};
  if (whole.tiles() % units != 0) divisions.push_back({.stream_k = true});
  const std::uint32_t most =
      std::min({units / ((whole.tiles() - 1) % units + 1), whole.k_steps / 2, kMostSplits});
  for (const std::uint32_t split : {most, most / 2}) {
    if (split > 1) divisions.push_back({.split_k = static_cast<int>(split)});
  }
  return divisions;
}

/// Empty if the configuration cannot divide the problem.
std::optional<model::Estimate> rate(const Problem& staged, const model::EvenProducts& products,
                                    const Config& config, const Device& device) {
  // A layer has no schedule of its own, and splits no K.
  if (staged.routed() ? config.division.splits() : !schedule_for(staged, config, device)) return std::nullopt;
  model::Estimate total;
  const auto add = [&](const Problem& product) {
    const std::optional<stages::Schedule> schedule = schedule_for(product, config, device);
    if (schedule) total += estimate(product, config.tile(), *schedule, device);
    return schedule.has_value();
  };
  return add(products.first) && (!products.second || add(*products.second)) ? std::optional(total)
                                                                            : std::nullopt;
}

/// Widened weights live in the workspace, which must not crowd out the operands.
bool has_room(const Problem& problem, const Problem& staged, const Device& device) {
  return staged.b.type == problem.b.type || lines_of(staged, Side::b).bytes() <= device.memory_bytes / 16;
}

void for_each_candidate(const Problem& problem, const Device& device, auto visit) {
  for (const Math math : kLoops) {
    const Problem staged = staged_form(problem, math);
    if (obstacle(staged, math) != nullptr || !has_room(problem, staged, device)) continue;
    const model::EvenProducts products = model::even_products(staged);
    const model::Estimate passes = estimate_passes(problem, staged, device);
    for (std::size_t index = 0; index < kTiles.size(); ++index) {
      if (kTiles[index].math != math || !is_worth_trying(kTiles[index], products.first)) continue;
      const std::optional<stages::Schedule> whole = schedule_for(products.first, {index}, device);
      if (!whole) continue;
      for (const Division& division : divisions_to_try(*whole, device)) {
        std::optional<model::Estimate> total = rate(staged, products, {index, division}, device);
        if (!total) continue;
        *total += passes;
        visit(Config{index, division},
              Candidate{.predicted_us = total->us, .stream_k = division.stream_k, .parts = total->parts});
      }
    }
    // The main loops round differently, so a choice between them would make the bits depend on M.
    if (problem.numerics.batch_invariant) return;
  }
}

}  // namespace

std::vector<Candidate> candidates(const Problem& problem, const Device& device) {
  return all_of([&](const auto& visit) { for_each_candidate(problem, device, visit); }, to_solution);
}

std::optional<Candidate> best(const Problem& problem, const Device& device) {
  return fastest_of([&](const auto& visit) { for_each_candidate(problem, device, visit); }, to_solution);
}

Solution to_solution(const Config& config) {
  Solution solution{kBackendName, kernel_name(config.tile())};
  if (config.division.split_k > 1) solution.knobs.push_back({"splitk", config.division.split_k});
  if (config.division.stream_k) solution.knobs.push_back({"streamk"});
  if (config.serial) solution.knobs.push_back({"serial"});
  return solution;
}

std::optional<Config> to_config(const Solution& solution) {
  if (!solution.kernel.starts_with("pipelined_")) return std::nullopt;
  const auto* const tile = std::ranges::find(kTiles, solution.kernel, kernel_name);
  if (tile == kTiles.end()) return std::nullopt;
  for (const Knob& knob : solution.knobs) {
    if (knob.name != "splitk" && knob.name != "streamk" && knob.name != "serial") {
      throw Unsupported(solution.kernel + " has no knob named '" + knob.name +
                        "': only splitk, streamk and serial");
    }
  }
  return Config{static_cast<std::size_t>(tile - kTiles.begin()),
                {solution.knob("splitk", 1), solution.knob("streamk") != 0},
                solution.knob("serial") != 0};
}

}  // namespace gemmsmith::cuda::pipelined
