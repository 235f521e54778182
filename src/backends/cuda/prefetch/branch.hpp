// Memory idles during a model's norms and other light kernels. In a graph, a side branch can spend that time
// on the next product's weights.
#pragma once

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/stages/cuda/capture.cuh"

namespace gemmsmith::cuda::prefetch {

/// Adds the branch if the capture ends in enough light kernels. Nothing waits for it, and L2 is coherent, so
/// those kernels may even write the weights. The device is current.
void add_branch(const stages::Capture& capture, const Problem& problem, const Device& device,
                const void* weights);

}  // namespace gemmsmith::cuda::prefetch
