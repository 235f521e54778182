// How long a pipelined kernel takes. The figures are fitted to Hopper, and scaled by another card's rates.
#pragma once

#include "backends/cuda/pipelined/setup.hpp"
#include "model/groups/even_routing.hpp"

namespace gemmsmith::cuda::pipelined {

/// The passes around the products, pre-passes included.
model::Estimate estimate_passes(const Problem& problem, const Problem& staged, const Device& device);

/// `product` is staged, and has no groups.
model::Estimate estimate(const Problem& product, const Tile& tile, const stages::Schedule& schedule,
                         const Device& device);

}  // namespace gemmsmith::cuda::pipelined
