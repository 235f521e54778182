// The router kernels as a family of the CUDA back end.
#pragma once

#include "backends/backend.hpp"

namespace gemmsmith::cuda::router {

std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device);

}  // namespace gemmsmith::cuda::router
