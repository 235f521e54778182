// Memory idles during a model's norms and other light kernels. In a graph, a side branch can spend that time
// on the next product's weights.
#pragma once

#include <memory>

#include "backends/backend.hpp"

namespace gemmsmith::cuda::prefetch {

/// Runs `inner`, and adds the branch where that is being captured after enough light kernels. Nothing waits
/// for the branch, and L2 is coherent, so those kernels may even write the weights.
std::unique_ptr<const Launcher> with_branch(const Problem& problem, const Device& device,
                                            std::unique_ptr<const Launcher> inner);

}  // namespace gemmsmith::cuda::prefetch
