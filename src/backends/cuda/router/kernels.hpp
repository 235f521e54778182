// The compiled kernels, one for each of `kTiles` and each type of tokens.
#pragma once

#include <cstddef>

#include "gemmsmith/dtype.hpp"

namespace gemmsmith::cuda::router {

const void* kernel_of(std::size_t instance, DType tokens);

}  // namespace gemmsmith::cuda::router
