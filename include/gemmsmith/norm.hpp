#pragma once

#include <cstdint>

#include "gemmsmith/quantize.hpp"

namespace gemmsmith {

/// y = x / sqrt(mean(x^2) + eps) * (gain + gain_offset) for each row x, in FP32, rounded to x's type.
struct RmsNorm {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  DType type = DType::bf16;  ///< x, the residual and their sum have this type: f32, f16 or bf16.
  const void* x = nullptr;
  std::int64_t x_ld = columns;
  const void* gain = nullptr;
  DType gain_type = type;
  float eps = 1e-6F;
  float gain_offset = 0;  ///< Gemma's norm has 1.
  /// Unless it is null, x + residual is rounded, written to `sum` in dense rows, and normalised in x's place.
  const void* residual = nullptr;
  std::int64_t residual_ld = columns;
  void* sum = nullptr;     ///< It may be x or the residual, if that is dense.
  Encoding quantize_to{};  ///< Unless its scaling is `none`, y is then quantised as `quantize` would.
};

/// Writes y, or its codes and scales, in dense rows. `out.data` overlaps nothing else, and NVFP4 needs a
/// global scale. It follows stream order, and a row's bits do not depend on the number of rows.
GEMMSMITH_API void rms_norm(const RmsNorm& norm, const Quantized& out, const Device& device,
                            Stream stream = nullptr);

}  // namespace gemmsmith
