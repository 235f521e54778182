#pragma once

#include "backends/backend.hpp"

namespace gemmsmith::cuda {

/// Our own kernels, of every family.
const Backend& own_backend();

}  // namespace gemmsmith::cuda
