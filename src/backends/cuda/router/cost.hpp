// The time of a router kernel, and of its prefetches.
#pragma once

#include "backends/cuda/router/config.hpp"
#include "gemmsmith/plan.hpp"

namespace gemmsmith::cuda::router {

/// The candidate has no name yet.
Candidate predict(const Problem& problem, const Config& config, const Device& device);

/// The clocks from one of a block's prefetches to the next.
std::uint32_t prefetch_pace(const Problem& problem, const Config& config, const Device& device);

}  // namespace gemmsmith::cuda::router
