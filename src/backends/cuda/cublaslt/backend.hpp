#pragma once

#include <memory>

#include "backends/backend.hpp"

namespace gemmsmith::cublaslt {

/// The vendor's kernels on one GPU, or null if the library is not to be found.
std::unique_ptr<const Backend> open_backend(int device);

}  // namespace gemmsmith::cublaslt
