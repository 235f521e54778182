#pragma once

#include <cuda_runtime_api.h>

#include <span>

#include "backends/cuda/prefetch/pattern.hpp"

namespace gemmsmith::cuda::prefetch {

/// Adds a kernel of the current device that fetches the pattern, once the nodes `after` have ended.
cudaGraphNode_t add_node(cudaGraph_t graph, std::span<const cudaGraphNode_t> after, const void* weights,
                         Pattern pattern);

}  // namespace gemmsmith::cuda::prefetch
