// What the kernel families offer together. This needs neither a GPU nor CUDA, so profiles can use it too.
#pragma once

#include <vector>

#include "gemmsmith/plan.hpp"
#include "model/hopper/figures.hpp"

namespace gemmsmith::cuda {

/// The fastest comes first.
std::vector<Candidate> own_candidates(const Problem& problem, const Device& device,
                                      const model::hopper::FigureSets& figures);

/// Drops those of our candidates whose cost to a layer's other kernels would not show when they are timed
/// alone.
std::vector<Candidate> fit_for_layer(const Problem& problem, std::vector<Candidate> candidates);

/// The first of them. Throws Unsupported if there is none.
Solution own_best(const Problem& problem, const Device& device, const model::hopper::FigureSets& figures);

}  // namespace gemmsmith::cuda
