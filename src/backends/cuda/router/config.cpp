#include "backends/cuda/router/config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <string>

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/common/lines.hpp"
#include "core/extent.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cuda::router {
namespace {

/// Past both, tiles in shared memory are faster.
constexpr std::int64_t kFewTokens = 64;
constexpr std::int64_t kFewLines = 512;
/// Strides in bytes, and the number of blocks, then have 31 bits.
constexpr std::int64_t kSizeLimit = 1 << 24;
constexpr std::int64_t kStrideLimit = 1 << 29;

struct Setting {
  const char* name;
  int Config::* value;
};

constexpr auto kSettings = std::to_array<Setting>(
    {{"warpsm", &Config::warps_m}, {"warpsk", &Config::warps_k}, {"clusterk", &Config::cluster_k}});

constexpr const char* kSerial = "serial";

std::string kernel_name(const Tile& tile) {
  return fmt::format("router_{}{}x{}", tile.width == 1 ? "unaligned_" : "", tile.m, tile.n);
}

}  // namespace

const char* why_not(const Problem& problem) {
  if (problem.b.type != DType::f32) return "it takes f32 weights";
  if (problem.m > kFewTokens && problem.n > kFewLines) return "it takes 64 tokens or 512 outputs at most";
  if (problem.a.order != Order::row_major || problem.b.order == Order::row_major)
    return "its inputs must be contiguous along K";
  if (std::max({problem.m, problem.n, problem.k}) >= kSizeLimit ||
      std::max(problem.a.ld, problem.b.ld) >= kStrideLimit)
    return "the problem is too large";
  return nullptr;
}

bool is_aligned(const Problem& problem) {
  return problem.k % 4 == 0 && alignment_class(problem.a, 1) >= bytes_of(problem.a.type, 4) &&
         (problem.b.order == Order::packed || alignment_class(problem.b, 1) == 16);
}

const char* why_not(const Problem& problem, const Config& config, const Device& device) {
  if (config.tile().width != 1 && !is_aligned(problem))
    return "K and the inputs' rows must be aligned to four elements";
  if (config.warps() > kMostWarps) return "a block has 8 warps at most";
  if ((config.cluster_k > 1 || !config.serial) && !is_hopper(device))
    return "on other cards than sm_90 it must be serial, and without clusters";
  return config.blocks(problem) > INT32_MAX ? "the problem is too large" : nullptr;
}

Solution to_solution(const Config& config) {
  Solution solution{kBackendName, kernel_name(config.tile())};
  for (const auto& [name, value] : kSettings) {
    if (config.*value != 1) solution.knobs.push_back({name, config.*value});
  }
  if (config.serial) solution.knobs.push_back({kSerial});
  return solution;
}

std::optional<Config> to_config(const Solution& solution) {
  if (!solution.kernel.starts_with("router_")) return std::nullopt;
  const auto* const tile = std::ranges::find(kTiles, solution.kernel, kernel_name);
  if (tile == kTiles.end()) return std::nullopt;
  Config config{.instance = static_cast<std::size_t>(tile - kTiles.begin())};
  for (const Knob& knob : solution.knobs) {
    if (knob == Knob{kSerial}) {
      config.serial = true;
      continue;
    }
    const auto* const setting = std::ranges::find(kSettings, knob.name, &Setting::name);
    if (setting == kSettings.end())
      throw Unsupported("it has no knob '" + knob.name +
                        "': only warpsm, warpsk, clusterk and the switch serial");
    const int value = knob.value.value_or(0);
    if (value > std::max(kMostWarps, kLargestCluster) || !std::has_single_bit(static_cast<unsigned>(value)))
      throw Unsupported("its knob '" + knob.name + "' must be 1, 2, 4 or 8");
    config.*setting->value = value;
  }
  return config;
}

}  // namespace gemmsmith::cuda::router
