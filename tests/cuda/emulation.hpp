// The pre-passes and the generic kernels, run from their own source on host memory.
#pragma once

#include "backends/cuda/generic/setup.hpp"
#include "backends/cuda/prepass/conversion.hpp"

namespace gemmsmith::cuda {

void emulate(const Conversion& conversion);

/// With the pre-passes, if `config` asks for them. Fails the test if the workspace is misused.
void emulate(const Problem& problem, const generic::Config& config, const Device& device,
             const Operands& operands, const Scalars& scalars);

}  // namespace gemmsmith::cuda
