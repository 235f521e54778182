// The kernels that run every valid problem, on sm_80 and later, as a family of the CUDA back end.
#pragma once

#include <memory>

#include "backends/backend.hpp"
#include "backends/cuda/generic/candidates.hpp"

namespace gemmsmith::cuda::generic {

/// Null if the kernel is not one of these.
std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device);

}  // namespace gemmsmith::cuda::generic
