#pragma once

#include <memory>

#include "backends/backend.hpp"
#include "backends/cuda/cublaslt/algorithm.hpp"

namespace gemmsmith::cublaslt {

/// One call of `cublasLtMatmul`, for a problem that `operation` describes.
std::unique_ptr<const Launcher> make_launcher(int device, cublasLtHandle_t handle, const Problem& problem,
                                              Operation operation, const Algorithm& algorithm);

}  // namespace gemmsmith::cublaslt
