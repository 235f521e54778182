// For callers that hold scales as tensors: the scaling follows from their shapes and types.
#pragma once

#include <cstdint>
#include <optional>

#include "gemmsmith/export.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

/// A tensor of scales as [rows, columns]; a flat one has one column. Strides count elements.
struct ScaleShape {
  DType type = DType::f32;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t row_stride = columns;
  std::int64_t column_stride = 1;
  std::int64_t batch_stride = 0;
};

/// `problem` with the scalings that these tensors stand for. With L lines (M for A, N for B), they are f32
/// [1,1] for `tensor`; f32 [L,1] or [1,L] for `rowwise`; f32 [M,K/128] with [N/128,K/128] for `block`; e8m0
/// [L,K/32] for `mx`; e4m3 [L,K/16] for `nv`; and f32 [N,K/G] for groups of G, each quotient rounded up.
/// Beside unquantised tokens, f16 or bf16 may stand for f32. `has_zero_points` is kept. Anything else gets an
/// InputError that lists the shapes which the input's type allows.
GEMMSMITH_API Problem with_scales(Problem problem, const std::optional<ScaleShape>& a,
                                  const std::optional<ScaleShape>& b);

}  // namespace gemmsmith
