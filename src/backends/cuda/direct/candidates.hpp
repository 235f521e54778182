// What the direct kernels offer for a problem. This needs neither a GPU nor CUDA.
#pragma once

#include <optional>
#include <vector>

#include "gemmsmith/plan.hpp"

namespace gemmsmith::cuda::direct {

std::vector<Candidate> candidates(const Problem& problem, const Device& device);
/// The fastest of `candidates`, unless it takes longer than `limit_us`.
std::optional<Candidate> best(const Problem& problem, const Device& device, double limit_us);

}  // namespace gemmsmith::cuda::direct
