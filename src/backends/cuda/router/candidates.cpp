#include "backends/cuda/router/candidates.hpp"

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/router/cost.hpp"

namespace gemmsmith::cuda::router {
namespace {

/// A tile is worth trying if it is more than half full, and holds a quarter of the first 16 tokens.
bool suits(const Problem& problem, const Tile& tile) {
  if (!is_aligned(problem)) return tile.width == 1;
  return tile.width != 1 && tile.m < 2 * problem.m && 4 * tile.m >= std::min<std::int64_t>(problem.m, 16);
}

/// Half of a block's tokens or of its parts of K would be idle.
bool is_wasteful(const Problem& problem, const Config& config) {
  const Tile& tile = config.tile();
  const std::int64_t steps = stages::ceil_div<std::int64_t>(problem.k, tile.step_k());
  return (config.warps_m > 1 && config.block_m() >= 2 * problem.m) ||
         (config.cluster_k > 1 && std::int64_t{config.cluster_k} * config.warps_k >= 2 * steps);
}

void for_each_config(const Problem& problem, const Device& device, const auto& visit) {
  if (why_not(problem) != nullptr) return;
  const bool serial = !is_hopper(device);
  for (std::size_t instance = 0; instance < kTiles.size(); ++instance) {
    if (!suits(problem, kTiles.at(instance))) continue;
    for (const int warps : {kMostWarps / 2, kMostWarps}) {
      for (int warps_m = 1; warps_m <= warps; warps_m *= 2) {
        for (int cluster = 1; cluster <= kLargestCluster; cluster *= 2) {
          const Config config{instance, warps_m, warps / warps_m, cluster, serial};
          if (!is_wasteful(problem, config) && why_not(problem, config, device) == nullptr) visit(config);
        }
      }
    }
  }
}

}  // namespace

std::vector<Candidate> candidates(const Problem& problem, const Device& device) {
  std::vector<Candidate> all;
  for_each_config(problem, device, [&](const Config& config) {
    all.emplace_back(predict(problem, config, device)).solution = to_solution(config);
  });
  return all;
}

std::optional<Candidate> best(const Problem& problem, const Device& device) {
  std::optional<Candidate> fastest;
  Config winner;
  for_each_config(problem, device, [&](const Config& config) {
    Candidate candidate = predict(problem, config, device);
    if (fastest && fastest->predicted_us <= candidate.predicted_us) return;
    fastest = std::move(candidate);
    winner = config;
  });
  if (fastest) fastest->solution = to_solution(winner);
  return fastest;
}

}  // namespace gemmsmith::cuda::router
