#pragma once

#include "backends/cuda/common/runtime.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::cuda {

/// Applies a problem's whole formula to the bare sums that another kernel has left: a row-major [M, N] for
/// each product of the batch, in f32, f64 or i32. They are D itself, or their rows are aligned to 16 bytes.
/// It runs on the current device.
void launch_epilogue(const Problem& problem, const Operands& operands, const Scalars& scalars,
                     const void* sums, const Matrix& layout, cudaStream_t stream);

}  // namespace gemmsmith::cuda
