// The Hopper kernels as a family of the CUDA back end.
#pragma once

#include "backends/backend.hpp"
#include "backends/cuda/sm90/candidates.hpp"

namespace gemmsmith::cuda::sm90 {

std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device);

}  // namespace gemmsmith::cuda::sm90
