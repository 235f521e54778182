// What the grouped kernels offer for a problem. This needs neither a GPU nor CUDA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cuda/grouped/fit.hpp"
#include "gemmsmith/plan.hpp"
#include "model/hopper/figures.hpp"

namespace gemmsmith::cuda::grouped {

/// Returns the `most` that are predicted to be the fastest, in that order.
std::vector<Candidate> candidates(const Problem& problem, const Device& device,
                                  const model::hopper::GroupedFigures& figures, std::size_t most = SIZE_MAX);

}  // namespace gemmsmith::cuda::grouped
