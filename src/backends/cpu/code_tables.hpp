// The values of the narrow types' codes, for kernels that look them up.
#pragma once

#include <array>
#include <cstdint>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::cpu {

/// Of all 256 codes.
const float* fp8_values(DType type);

/// The values of 16 codes. They fit into bf16, so two bytes tell each of them.
struct alignas(64) NibbleTable {
  std::array<float, 16> values;
  std::array<std::uint8_t, 32> low_bytes;  ///< Twice over, to fill a vector.
  std::array<std::uint8_t, 32> high_bytes;
};

/// e2m1 times each of the 256 codes of a scale.
const NibbleTable* fp4_tables(Scaling scaling);
/// u4 less each of the 16 zero points.
const NibbleTable* int4_tables();

}  // namespace gemmsmith::cpu
