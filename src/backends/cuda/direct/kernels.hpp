// The compiled kernels, one for each of `model::hopper::kDirectTiles`.
#pragma once

#include <cstddef>

namespace gemmsmith::cuda::direct {

struct Kernel {
  const void* usual;
  const void* general;  ///< See `needs_general_form`.
  int shared_bytes;
};

Kernel kernel_of(std::size_t instance, bool f16);

}  // namespace gemmsmith::cuda::direct
