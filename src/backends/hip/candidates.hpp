// Listing and ranking the kernels, which needs neither a GPU nor HIP.
#pragma once

#include <vector>

#include "gemmsmith/plan.hpp"

namespace gemmsmith::hip {

/// Fastest first. The problem is valid and not empty.
std::vector<Candidate> own_candidates(const Problem& problem, const Device& device);

/// The first of them.
Solution own_best(const Problem& problem, const Device& device);

}  // namespace gemmsmith::hip
