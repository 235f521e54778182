// What the kernel families offer together. This needs neither a GPU nor CUDA, so profiles can use it too.
#pragma once

#include <vector>

#include "gemmsmith/plan.hpp"

namespace gemmsmith::cuda {

/// Fastest first.
std::vector<Candidate> own_candidates(const Problem& problem, const Device& device);

/// The first of them. Throws Unsupported if there is none.
Solution own_best(const Problem& problem, const Device& device);

}  // namespace gemmsmith::cuda
