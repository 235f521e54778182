// A layer of experts: sort and quantise, gate and up, quantise, down, combine.
#pragma once

#include <memory>

#include "backends/backend.hpp"
#include "backends/cuda/grouped/config.hpp"

namespace gemmsmith::cuda::grouped {

/// The layer as the kernels see it once they have quantised the tokens.
Problem with_staged_tokens(Problem layer);

/// `why_not` has passed them, and the device is current.
std::unique_ptr<const Launcher> bind_layer(const Problem& layer, const Config& config, const Device& device);

}  // namespace gemmsmith::cuda::grouped
