#pragma once

#include <cstdint>

#include "gemmsmith/device.hpp"
#include "gemmsmith/export.hpp"
#include "gemmsmith/operands.hpp"
#include "gemmsmith/plan.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

/// Computes the product in one call, from any thread. Plans are cached, the library lends a workspace, and
/// the problem's alignments are lowered to those of the pointers.
GEMMSMITH_API void matmul(const Problem& problem, const Operands& operands, const Scalars& scalars,
                          const Device& device, Stream stream = nullptr);

/// Launches a Plan of the caller's on a workspace that the library lends, as for `matmul`.
GEMMSMITH_API void launch(const Plan& plan, const Operands& operands, const Scalars& scalars = {},
                          Stream stream = nullptr);

/// out[rows, columns] = swish(in[:, :columns]) * in[:, columns:], for f32, f16 or bf16. Strides count
/// elements.
GEMMSMITH_API void silu_and_mul(DType type, std::int64_t rows, std::int64_t columns, const void* in,
                                std::int64_t in_ld, void* out, std::int64_t out_ld, const Device& device,
                                Stream stream = nullptr);

}  // namespace gemmsmith
