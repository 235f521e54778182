// A layer of experts in FP64. docs/numerics.md derives the bound.
#pragma once

#include <vector>

#include "reference/oracle.hpp"

namespace gemmsmith::reference {

/// `evaluate` for a layer with plain weights.
std::vector<Bounded> evaluate_layer(const Problem& layer, const Inputs& inputs, DeviceKind device,
                                    const Grid& grid);

}  // namespace gemmsmith::reference
