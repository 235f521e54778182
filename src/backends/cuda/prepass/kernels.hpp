#pragma once

#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/prepass/conversion.hpp"

namespace gemmsmith::cuda {

/// Runs on the current device, as a dependent launch.
void convert(const Conversion& conversion, cudaStream_t stream);

}  // namespace gemmsmith::cuda
