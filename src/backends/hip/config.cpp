#include "backends/hip/config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "backends/backend.hpp"
#include "backends/experts/row_tiles.hpp"
#include "backends/hip/hardware.hpp"
#include "core/extent.hpp"
#include "gemmsmith/error.hpp"
#include "model/groups/even_routing.hpp"

namespace gemmsmith::hip {
namespace {

/// The runtime counts a grid's threads in 32 bits.
constexpr std::int64_t kMostWorkers = 1 << 23;
constexpr std::uint32_t kMostSharedTiles = kWorkspaceCounterBytes / sizeof(std::uint32_t);

/// What the matrix unit's kernels make of the problem, if anything.
std::optional<Arithmetic> tiled_arithmetic(const Problem& problem, Target target) {
  if (problem.routed()) return tiled_arithmetic(up_product(problem), target);
  const DType a = problem.a.type;
  const DType b = problem.b.type;
  if (a == DType::i8) return Arithmetic::i8;
  if (a == b && is_16bit(a)) return a == DType::f16 ? Arithmetic::f16 : Arithmetic::bf16;
  if (a == DType::bf16 && problem.b_scales.kind == Scaling::mx) return Arithmetic::mxfp4;
  const auto is_read = [&](DType type) {
    return type == DType::e4m3 || (type == DType::e4m3_fnuz && target == Target::gfx942);
  };
  // The up to eight columns in a lane's run must share their block scale.
  const bool runs_share_scales =
      problem.b_scales.kind != Scaling::block || !problem.gated() || problem.output_columns() % 8 == 0;
  if (is_read(a) && is_read(b) && runs_share_scales) return Arithmetic::fp8;
  return std::nullopt;
}

/// Blocks that the device holds at once. The registers allow two of the larger tiles on a compute unit.
std::int64_t resident_blocks(const Instance& instance, const Device& device) {
  const std::int64_t most = instance.m > kSide ? 2 : 3;
  return device.compute_units * std::clamp<std::int64_t>(device.l1_bytes / instance.lds_bytes(), 1, most);
}

std::string kernel_name(const Instance& instance) {
  return fmt::format("{}_{}x{}", is_tiled(instance.arithmetic) ? "tiled" : "generic", instance.m, instance.n);
}

Instance instance_named(const std::string& name, const Problem& problem, const Device& device) {
  bool exists = false;
  for (const Instance& instance : kInstances) {
    if (kernel_name(instance) != name) continue;
    if (can_run(instance, problem, target_of(device))) return instance;
    exists = true;
  }
  if (!exists) throw Unsupported("the hip back end has no kernel named '" + name + "'");
  throw Unsupported(fmt::format("{} does not take {} on {}", name, to_string(problem), device.arch));
}

}  // namespace

bool can_run(const Instance& instance, const Problem& problem, Target target) {
  const std::optional<Arithmetic> tiled = tiled_arithmetic(problem, target);
  if (is_tiled(instance.arithmetic)) return instance.arithmetic == tiled;
  // The two families sum in different orders, so a choice between them would make the bits depend on M.
  if (tiled == Arithmetic::i8 || (tiled && problem.numerics.batch_invariant)) return false;
  return (instance.arithmetic == Arithmetic::f64) == (problem.a.type == DType::f64);
}

Instance instance_for_down(const Instance& up, const Problem& down, Target target) {
  return std::ranges::min(kInstances, {}, [&](const Instance& instance) {
    return std::tuple(!can_run(instance, down, target),
                      is_tiled(instance.arithmetic) != is_tiled(up.arithmetic), std::abs(instance.m - up.m));
  });
}

std::optional<stages::Schedule> schedule_for(const Problem& problem, const Config& config,
                                             const Device& device) {
  const Instance& instance = config.instance;
  const auto tiles_m = stages::ceil_div<std::int64_t>(problem.m, instance.m);
  const auto tiles_n = stages::ceil_div<std::int64_t>(problem.n, instance.n);
  const auto steps = stages::ceil_div<std::int64_t>(problem.k, instance.step_length());
  const std::int64_t tiles = saturating_fma(saturating_fma(tiles_m, tiles_n), problem.batch);
  const bool shares = config.stream_k || config.split_k > 1;
  if (problem.grouped() && (shares || config.persistent)) return std::nullopt;
  if (problem.routed()) return schedule_for(model::even_products(problem).first, config, device);
  if (problem.grouped()) return experts::grouped_schedule(problem, instance.m, tiles_n, steps, config.group);
  if (std::max(tiles, steps) > INT32_MAX || (shares && (problem.numerics.batch_invariant || steps == 0)))
    return std::nullopt;

  std::int64_t workers = std::min(tiles * config.split_k, kMostWorkers);
  if (config.persistent || config.stream_k)
    workers = std::min(resident_blocks(instance, device), config.stream_k ? tiles * steps : tiles);
  // Stream-K shares the last wave, and with it the one before, so that no share is much shorter than a tile.
  const std::int64_t shared_tiles = config.stream_k ? std::min(tiles, workers + tiles % workers) : tiles;
  const auto narrow = [](std::int64_t count) { return static_cast<std::uint32_t>(count); };
  const stages::Schedule schedule{.tiles_m = narrow(tiles_m),
                                  .tiles_n = narrow(tiles_n),
                                  .batches = narrow(problem.batch),
                                  .k_steps = narrow(steps),
                                  .workers = narrow(workers),
                                  .group = narrow(std::min<std::int64_t>(config.group, tiles_m)),
                                  .shared_tiles = shares ? narrow(shared_tiles) : 0,
                                  .sharers = shares ? narrow(workers) : 0};
  if (!schedule.valid() || schedule.shared_tiles > kMostSharedTiles) return std::nullopt;
  return schedule;
}

std::string symbol_of(const Instance& instance) {
#define GEMMSMITH_SYMBOL(arithmetic, m, n) "gemm_" #arithmetic "_" #m "x" #n,
  constexpr std::array kSymbols{GEMMSMITH_HIP_INSTANCES(GEMMSMITH_SYMBOL)};
#undef GEMMSMITH_SYMBOL
  return kSymbols.at(std::ranges::find(kInstances, instance) - kInstances.begin());
}

Solution to_solution(const Config& config) {
  Solution solution{kBackendName, kernel_name(config.instance)};
  if (config.split_k > 1) solution.knobs.push_back({"splitk", config.split_k});
  if (config.stream_k) solution.knobs.push_back({"streamk"});
  if (config.persistent) solution.knobs.push_back({"persistent"});
  if (config.group > 1) solution.knobs.push_back({"group", config.group});
  if (config.chiplets > 1) solution.knobs.push_back({"chiplets", config.chiplets});
  return solution;
}

Config to_config(const Solution& solution, const Problem& problem, const Device& device) {
  constexpr std::array kKnobs{"splitk", "streamk", "persistent", "group", "chiplets"};
  const Config config{.instance = instance_named(solution.kernel, problem, device),
                      .split_k = solution.knob("splitk", 1),
                      .stream_k = solution.knob("streamk") != 0,
                      .persistent = solution.knob("persistent") != 0,
                      .group = solution.knob("group", 1),
                      .chiplets = solution.knob("chiplets", 1)};
  const auto require = [&](bool holds, std::string_view otherwise) {
    if (!holds) throw Unsupported(fmt::format("{} {}", solution.name(), otherwise));
  };
  for (const Knob& knob : solution.knobs) {
    require(std::ranges::count(kKnobs, knob.name) != 0,
            "has an unknown knob: there are only splitk, streamk, persistent, group and chiplets");
  }
  require(std::min({config.split_k, config.group, config.chiplets}) >= 1,
          "needs at least 1 for splitk, group and chiplets");
  const int splitting = (config.split_k > 1 ? 1 : 0) + (config.stream_k ? 1 : 0);
  require(splitting + (config.persistent ? 1 : 0) <= 1,
          "may have only one of splitk, streamk and persistent");
  require(splitting == 0 || !problem.numerics.batch_invariant, "splits K, which batch_invariant rules out");
  require(!problem.grouped() || (splitting == 0 && !config.persistent),
          "may not have splitk, streamk or persistent with groups or experts");
  require(schedule_for(problem, config, device).has_value(), "cannot divide a problem of this size");
  return config;
}

}  // namespace gemmsmith::hip
