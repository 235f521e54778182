#pragma once

#include "backends/cuda/common/runtime.hpp"
#include "backends/normalizer.hpp"

namespace gemmsmith::cuda {

void normalize(const Normalizer& normalizer, cudaStream_t stream);

}  // namespace gemmsmith::cuda
