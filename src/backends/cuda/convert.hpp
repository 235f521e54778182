#pragma once

#include "backends/cuda/conversion.hpp"
#include "backends/cuda/runtime.hpp"

namespace gemmsmith::cuda {

/// Runs on the current device, as a dependent launch.
void convert(const Conversion& conversion, cudaStream_t stream);

}  // namespace gemmsmith::cuda
