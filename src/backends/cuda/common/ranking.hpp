// What a family makes of its rated configurations. `for_each` hands each one and its Candidate to a visitor.
// Naming a solution allocates, so only those that are kept get a name.
#pragma once

#include <optional>
#include <vector>

#include "gemmsmith/plan.hpp"

namespace gemmsmith::cuda {

template <typename Config>
std::vector<Candidate> all_of(const auto& for_each, Solution (*to_solution)(const Config&)) {
  std::vector<Candidate> found;
  for_each([&](const Config& config, const Candidate& candidate) {
    found.emplace_back(candidate).solution = to_solution(config);
  });
  return found;
}

template <typename Config>
std::optional<Candidate> fastest_of(const auto& for_each, Solution (*to_solution)(const Config&)) {
  std::optional<Candidate> fastest;
  Config winner;
  for_each([&](const Config& config, const Candidate& candidate) {
    if (fastest && fastest->predicted_us <= candidate.predicted_us) return;
    fastest = candidate;
    winner = config;
  });
  if (fastest) fastest->solution = to_solution(winner);
  return fastest;
}

}  // namespace gemmsmith::cuda
