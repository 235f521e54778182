#pragma once

#include <memory>

#include "backends/backend.hpp"

namespace gemmsmith::cuda::prefetch {

/// Runs `inner`. Where that is being captured, the kernels before it are made to fetch its weights.
std::unique_ptr<const Launcher> with_prefetch(const Problem& problem, const Device& device,
                                              std::unique_ptr<const Launcher> inner);

}  // namespace gemmsmith::cuda::prefetch
