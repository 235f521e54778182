// The kernels that run every valid problem, on sm_80 and later: `cuda.generic_128x128` and
// `cuda.generic_32x64`, with the knobs `splitkN`, `streamk` and `restaged`.
#pragma once

#include <memory>
#include <vector>

#include "backends/backend.hpp"

namespace gemmsmith::cuda::generic {

std::vector<Candidate> candidates(const Problem& problem, const Device& device);

/// Null if the kernel is not one of these.
std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device);

}  // namespace gemmsmith::cuda::generic
