#include "backends/cuda/direct/candidates.hpp"

#include "model/hopper/direct_cost.hpp"

namespace gemmsmith::cuda::direct {
namespace {

using model::hopper::kDirectTiles;
using model::hopper::Prediction;

void rate_all(const Problem& problem, const Device& device, const model::hopper::Figures& figures,
              const auto& take) {
  if (problem.m > model::hopper::kMostDirectTokens) return;
  const model::hopper::ProblemCost common(problem, device, figures);
  for (std::size_t instance = 0; instance < kDirectTiles.size(); ++instance) {
    const model::hopper::DirectTile& tile = kDirectTiles[instance];
    if (problem.m > tile.m - model::hopper::kOctet &&
        model::hopper::why_not_direct(problem, tile.math) == nullptr &&
        why_not(problem, tile, device) == nullptr)
      take(instance, predict(common, tile));
  }
}

Candidate to_candidate(std::size_t instance, const Prediction& prediction) {
  return {model::hopper::direct_solution(instance), prediction.us, false, prediction.parts};
}

}  // namespace

std::vector<Candidate> candidates(const Problem& problem, const Device& device,
                                  const model::hopper::Figures& figures) {
  std::vector<Candidate> all;
  rate_all(problem, device, figures, [&](std::size_t instance, const Prediction& prediction) {
    all.push_back(to_candidate(instance, prediction));
  });
  return all;
}

std::optional<Candidate> best(const Problem& problem, const Device& device,
                              const model::hopper::Figures& figures, double limit_us) {
  std::optional<std::size_t> fastest;
  Prediction least{.us = limit_us, .parts = {}};
  rate_all(problem, device, figures, [&](std::size_t instance, const Prediction& prediction) {
    if (prediction.us >= least.us) return;
    fastest = instance;
    least = prediction;
  });
  return fastest ? std::optional(to_candidate(*fastest, least)) : std::nullopt;
}

}  // namespace gemmsmith::cuda::direct
