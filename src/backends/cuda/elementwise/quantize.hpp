#pragma once

#include "backends/cuda/common/runtime.hpp"
#include "backends/quantizer.hpp"

namespace gemmsmith::cuda {

void quantize(const Quantizer& quantizer, cudaStream_t stream);

}  // namespace gemmsmith::cuda
