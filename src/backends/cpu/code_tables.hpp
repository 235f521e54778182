// The values of the narrow types' codes, for kernels that look them up.
#pragma once

#include <array>
#include <cstdint>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::cpu {

/// Of all 256 codes.
const float* fp8_values(DType type);

/// The 16 codes of e2m1 times one scale. The products fit into bf16, so two bytes tell each of them.
struct alignas(64) Fp4Table {
  std::array<float, 16> values;
  std::array<std::uint8_t, 32> low_bytes;  ///< Twice over, to fill a vector.
  std::array<std::uint8_t, 32> high_bytes;
};

/// One for each of the 256 codes of a scale.
const Fp4Table* fp4_tables(Scaling scaling);

}  // namespace gemmsmith::cpu
