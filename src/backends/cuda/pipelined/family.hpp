// The pipelined `mma.sync` kernels, for sm_80 and later, as a family of the CUDA back end.
#pragma once

#include <memory>

#include "backends/backend.hpp"

namespace gemmsmith::cuda::pipelined {

/// Null if the kernel is not one of these.
std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device);

}  // namespace gemmsmith::cuda::pipelined
