// What the router kernels offer for a problem. This needs neither a GPU nor CUDA.
#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/router/config.hpp"
#include "gemmsmith/plan.hpp"

namespace gemmsmith::cuda::router {

/// They come in any order.
std::vector<Candidate> candidates(const Problem& problem, const Device& device);

/// The fastest of them, without naming the others.
std::optional<Candidate> best(const Problem& problem, const Device& device);

}  // namespace gemmsmith::cuda::router
